#include <string.h>

#include "cli/command.h"
#include "cli/report_view.h"
#include "job/filed.h"

#define SUMMARY_SCHEMA 1

struct summary {
	json_t *reports, *unread, *reasons;
	enum verdict verdict;
};

static void summary_clear(struct summary *summary)
{
	json_decref(summary->reports);
	json_decref(summary->unread);
	json_decref(summary->reasons);
}

static void add_reasons(struct summary *summary, const json_t *reasons)
{
	for (size_t i = 0; i < json_array_size(reasons); i++) {
		json_t *reason = json_array_get(reasons, i);
		bool known = false;

		for (size_t j = 0; j < json_array_size(summary->reasons); j++)
			known |= json_equal(reason, json_array_get(summary->reasons, j));
		if (!known && json_is_string(reason))
			json_push(&summary->reasons, json_incref(reason));
	}
}

/* A rank whose report is missing may be the very one that was disturbed. */
static void take_file(struct summary *summary, const char *path, bool first)
{
	enum verdict verdict = VERDICT_UNVERIFIED;
	struct error error;
	json_t *report;

	if (filed_read(path, &error, &report) < 0) {
		say(TONE_PLAIN, "%s", error.text);
		json_push(&summary->unread, json_text(path));
	} else {
		verdict = filed_verdict(report);
		add_reasons(summary, json_object_get(report, "reasons"));
		json_put(&report, "file", json_text(path));
		json_push(&summary->reports, report);
	}
	summary->verdict = first ? verdict : verdict_join(summary->verdict, verdict);
}

static void print_several(const struct summary *summary)
{
	size_t count = json_array_size(summary->reports), unread = json_array_size(summary->unread);
	struct page page = page_of_stdout();

	for (size_t i = 0; i < count; i++) {
		const json_t *report = json_array_get(summary->reports, i);

		page_line(&page, TONE_PLAIN, "== %s", json_get_text(report, "file"));
		report_print(&page, report);
		page_put(&page, "");
	}
	page_line(&page, verdict_tone(summary->verdict), "Verdict of all %zu: %s", count + unread,
		  verdict_name(summary->verdict) ?: "none (no GPU was guarded)");
	for (size_t i = 0; i < count; i++) {
		const json_t *report = json_array_get(summary->reports, i);

		report_print_brief(&page, json_get_text(report, "file"), report);
	}
	for (size_t i = 0; i < unread; i++)
		page_line(&page, TONE_DOUBT, "  %s: cannot be read",
			  json_string_value(json_array_get(summary->unread, i)));
}

static int print_json(const struct summary *summary)
{
	scoped_json json_t *json =
		json_members({ "schema", json_integer(SUMMARY_SCHEMA) },
			     { "verdict", json_text_or_null(verdict_name(summary->verdict)) },
			     { "reasons", json_incref(summary->reasons) },
			     { "unread", json_incref(summary->unread) },
			     { "reports", json_incref(summary->reports) });
	scoped_free char *text = json_render(json, true);

	if (!text) {
		say(TONE_PLAIN, "out of memory");
		return -ENOMEM;
	}
	fputs(text, stdout);
	return 0;
}

static int report_main(const struct options *options)
{
	scoped(summary_clear) struct summary summary = { json_array(), json_array(), json_array(),
							 VERDICT_NONE };
	char **paths = options->operands;
	struct page page = page_of_stdout();

	if (!*paths) {
		say(TONE_PLAIN, "there is no report to show; name a file that gpudibs run --report "
				"FILE wrote");
		return EXIT_USAGE;
	}
	for (char **path = paths; *path; path++)
		take_file(&summary, *path, path == paths);

	if (options->json && print_json(&summary) < 0)
		return EXIT_FAILURE;
	if (!options->json && paths[1])
		print_several(&summary);
	else if (!options->json && json_array_size(summary.reports))
		report_print(&page, json_array_get(summary.reports, 0));
	return json_array_size(summary.unread) ||
	       (options->policy.strict && summary.verdict != VERDICT_CLEAN);
}

const struct command report_command = {
	.name = "report",
	.summary = "show what a run used, what happened in it, and its verdict",
	.usage = "[OPTION]... FILE...",
	.description =
		"Show the files that gpudibs run --report wrote: memory, use and energy for each\n"
		"GPU and process, a timeline, and the events. Several files, as of ranks or "
		"nodes,\n"
		"give one verdict, which is the worst of them. - is standard input.\n",
	.examples = "  gpudibs report run.json\n"
		    "  gpudibs report --strict rank-*.json\n",
	.bit = FOR_REPORT,
	.usage_status = EXIT_USAGE,
	.main = report_main,
};
