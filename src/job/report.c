#include "job/report.h"

#include "base/clock.h"
#include "job/hints.h"
#include "job/report_json.h"

#define HINTS_AFTER_NS (10 * SEC)

void report_write(const struct run *run)
{
	if (!*run->report.path)
		return;

	scoped_json json_t *json = report_to_json(
		run->record, run->lease ? run->lease->claim.id : NULL, run->note, run->command);
	scoped_free char *text = json_render(json, true);
	int r = text ? output_replace(&run->report, text) : -ENOMEM;

	if (r < 0)
		say(TONE_DOUBT, "cannot write the report to '%s': %s; the verdict was %s",
		    run->report.path, strerror(-r),
		    verdict_name(record_verdict(run->record)) ?: "none");
}

static void describe_reasons(const struct record *record, struct text *text)
{
	static const char *const phrases[EVENT_KIND_COUNT] = {
		[EVENT_INTRUDER] = "someone else used the GPUs",
		[EVENT_STRAY] = "the job used a GPU outside its lease",
		[EVENT_TOLERATED] = "a tolerated process was at work",
		[EVENT_UNATTRIBUTED] = "some use could not be attributed",
		[EVENT_BLIND] = "not everything could be seen",
		[EVENT_LEASE_LOST] = "the lease was lost",
	};
	static const char *const of_shares[EVENT_KIND_COUNT] = {
		[EVENT_INTRUDER] = "someone else used the GPUs without a share, or beyond one",
		[EVENT_STRAY] = "the job went beyond its share",
	};
	const char *separator = ": ";

	for (enum event_kind kind = 0; kind < EVENT_KIND_COUNT; kind++) {
		if (record->reasons & 1U << kind) {
			text_add(text, "%s%s", separator,
				 (record->share_bytes.known ? of_shares[kind] : NULL)
					 ?: phrases[kind]);
			separator = "; ";
		}
	}
}

/* What a brief run wastes is not worth a line, unless the user has asked for every one. */
static void say_hints(const struct run *run)
{
	struct hints hints = hints_find(run->record);

	for (size_t i = 0; i < hints.count; i++)
		if (record_ran_ns(run->record) >= HINTS_AFTER_NS ||
		    (run->policy->voice == VOICE_ALWAYS && run->record->bill.item_count))
			say(TONE_PLAIN, "hint: %s", hints.items[i].message);
}

void report_say_verdict(const struct run *run)
{
	const struct record *record = run->record;
	enum verdict verdict = record_verdict(record);
	bool notable = verdict != VERDICT_CLEAN || run->waited_aloud || record->attempt > 1;
	char line[1024];
	struct text text = TEXT(line);

	if (verdict == VERDICT_NONE || !policy_speaks(run->policy, notable))
		return;

	say_hints(run);
	text_add(&text, "verdict: %s (", verdict_name(verdict));
	if (record->share_bytes.known)
		text_add(&text, "%s share of ", format_size(record->share_bytes.value).text);
	text_add(&text, "GPU ");
	gpu_set_describe(gpu_list_to_set(&record->gpus), &text);
	text_add(&text, ", %s)", format_duration(record_ran_ns(record)).text);
	describe_reasons(record, &text);
	say(verdict_tone(verdict), "%s", line);
}
