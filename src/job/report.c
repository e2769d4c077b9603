#include "job/report.h"

#include "base/clock.h"
#include "job/bill_json.h"
#include "job/hints.h"

#define REPORT_SCHEMA 1
#define HINTS_AFTER_NS (10 * SEC)

static json_t *command_json(char *const *command)
{
	json_t *json = command ? json_array() : json_null();

	for (; command && *command; command++)
		json_push(&json, json_text(*command));
	return json;
}

static json_t *exit_json(const struct record *record)
{
	json_t *json = json_object();

	json_put_status(&json, record->status_known, record->wait_status);
	return json;
}

static json_t *reasons_json(const struct record *record)
{
	json_t *json = json_array();

	for (enum event_kind kind = 0; kind < EVENT_KIND_COUNT; kind++)
		if (record->reasons & 1U << kind)
			json_push(&json, json_string(event_kind_name(kind)));
	return json;
}

/* A root that exited is recorded late, but is listed ahead of the deaths that followed it. */
static json_t *events_json(const struct record *record)
{
	const struct event *end = record->events + record->event_count, *root = record->events;
	json_t *json = json_array();
	bool root_due = true;

	while (root < end && !root->root)
		root++;
	for (const struct event *event = record->events; event < end; event++) {
		if (event->kind == EVENT_WORKER_DEATH && root < end && root_due)
			json_push(&json, event_to_json(root, record->started_ns, true));
		root_due &= event->kind != EVENT_WORKER_DEATH;
		if (event != root)
			json_push(&json, event_to_json(event, record->started_ns, true));
	}
	return json;
}

static void put_omissions(json_t **json, const struct record *record)
{
	json_t *by_kind = json_object();
	json_int_t total = 0;

	for (enum event_kind kind = 0; kind < EVENT_KIND_COUNT; kind++) {
		json_int_t count = (json_int_t)record->omitted_counts[kind];

		if (count)
			json_put(&by_kind, event_kind_name(kind), json_integer(count));
		total += count;
	}
	json_extend(json, { "events_omitted", json_integer(total) },
		    { "events_omitted_by_kind", by_kind });
}

static json_t *report_json(const struct run *run)
{
	static const char *const stops[] = { NULL, "policy", "timeout" };
	const struct record *record = run->record;
	char host[HOST_NAME_MAX + 1], user[USER_NAME_MAX];

	host_name(host);
	identity_user_name(getuid(), user);

	json_t *json = json_members(
		{ "schema", json_integer(REPORT_SCHEMA) },
		{ "lease_id", json_text_or_null(run->lease ? run->lease->claim.id : NULL) },
		{ "host", json_text_or_null(host) }, { "user", json_text(user) },
		{ "note", json_text_or_null(run->note) }, { "command", command_json(run->command) },
		{ "started_at", json_timestamp(record->started_wall_ns) },
		{ "waited_s", json_seconds(record->waited_ns) },
		{ "ran_s", json_seconds(record_ran_ns(record)) },
		{ "attempt", json_integer(record->attempt) }, { "exit", exit_json(record) },
		{ "stopped_by", json_text_or_null(stops[record->stop]) },
		{ "verdict", json_text_or_null(verdict_name(record_verdict(record))) },
		{ "reasons", reasons_json(record) },
		{ "longest_blind_s",
		  record->gpus.count ? json_seconds(record->longest_blind_ns) : json_null() },
		{ "exit_source", json_text_or_null(record->exit_source) },
		{ "exits_unknown",
		  record->exit_source ? json_integer(record->exits_unknown) : json_null() });

	bill_put_json(&json, record);
	json_put(&json, "events", events_json(record));
	put_omissions(&json, record);
	return json;
}

void report_write(const struct run *run)
{
	if (!*run->report.path)
		return;

	scoped_json json_t *json = report_json(run);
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
	const char *separator = ": ";

	for (enum event_kind kind = 0; kind < EVENT_KIND_COUNT; kind++) {
		if (record->reasons & 1U << kind) {
			text_add(text, "%s%s", separator, phrases[kind]);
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
	bool notable = verdict != VERDICT_CLEAN || run->waited_aloud;
	char line[1024];
	struct text text = TEXT(line);

	if (verdict == VERDICT_NONE || !policy_speaks(run->policy, notable))
		return;

	say_hints(run);
	text_add(&text, "verdict: %s (GPU ", verdict_name(verdict));
	gpu_set_describe(gpu_list_to_set(&record->gpus), &text);
	text_add(&text, ", %s)", format_duration(record_ran_ns(record)).text);
	describe_reasons(record, &text);
	say(verdict_tone(verdict), "%s", line);
}
