#include "job/event.h"

#include "base/clock.h"

const char *event_kind_name(enum event_kind kind)
{
	static const char *const names[EVENT_KIND_COUNT] = {
		"intruder", "stray", "tolerated", "unattributed", "blind", "lease_lost", "orphan",
	};

	return names[kind];
}

static void add_visit(json_t **json, const struct event *event)
{
	json_extend(json, { "pid", json_pid(event->pid) },
		    { "user", json_text_or_null(event->is.user) },
		    { "name", json_text_or_null(event->is.name) },
		    { "memory_bytes", json_reading(event->memory_bytes) });
	if (event->kind == EVENT_TOLERATED)
		json_put(json, "utilization", json_ratio(event->utilization_percent));
}

json_t *event_to_json(const struct event *event, int64_t started_ns, bool over)
{
	json_t *json = json_members({ "at_s", json_seconds(later(0, event->at_ns - started_ns)) },
				    { "kind", json_string(event_kind_name(event->kind)) });

	if (over && event->until_ns)
		json_put(&json, "until_s", json_seconds(later(0, event->until_ns - started_ns)));
	if (event->kind != EVENT_ORPHAN)
		json_extend(&json, { "gpu", json_integer(event->gpu) },
			    { "gpu_id", json_text_or_null(event->gpu_id) });

	if (event->kind == EVENT_ORPHAN)
		json_extend(&json, { "pid", json_pid(event->pid) },
			    { "name", json_text_or_null(event->is.name) });
	else if (event->kind == EVENT_BLIND || event->kind == EVENT_LEASE_LOST)
		json_put(&json, "reason", json_text(event->reason));
	else
		add_visit(&json, event);

	json_put(&json, "message", json_text(event->message));
	return json;
}

void describe_process(struct text *text, pid_t pid, const struct identity *is,
		      struct reading memory_bytes, const char *age)
{
	struct label size = format_size(memory_bytes.value);
	const char *facts[] = { is->user, is->name, memory_bytes.known ? size.text : "",
				age ?: "" };
	bool any = false;

	text_add(text, "pid %d", pid);
	for (size_t i = 0; i < ARRAY_SIZE(facts); i++) {
		if (*facts[i])
			text_add(text, "%s%s", any ? ", " : " (", facts[i]);
		any |= *facts[i] != '\0';
	}
	text_add(text, "%s", any ? ")" : "");
}
