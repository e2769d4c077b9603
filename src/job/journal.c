#include "job/journal.h"

#include <string.h>

#include "base/clock.h"
#include "job/say.h"

/* Of each kind. A neighbour's crash loop must not bury the job's own output. */
#define LINES_MAX 30

static void write_event(struct journal *journal, const struct event *event)
{
	const struct record *record = journal->record;
	scoped_json json_t *json = event_to_json(event, record->started_ns, false);

	json_put(&json, "attempt", json_integer(record->attempt));

	scoped_free char *line = json_render(json, false);
	int r = line ? output_append(journal->events, line) : -ENOMEM;

	if (r < 0 && !journal->write_failed)
		say_in_passing(TONE_DOUBT, "events are missing from %s: %s", journal->events->path,
			       r == -EAGAIN ? "its reader is behind" : strerror(-r));
	journal->write_failed |= r < 0;
}

static enum tone tone_of(const struct event *event)
{
	if (event->kind == EVENT_WORKER_DEATH || event->kind == EVENT_GPU_FAULT)
		return TONE_ALARM;
	if (event->kind == EVENT_SHM_LOW || event->kind == EVENT_MEMORY_LOW ||
	    event->kind == EVENT_THROTTLED)
		return TONE_DOUBT;
	return event->harmless			? TONE_PLAIN
	       : event->kind <= EVENT_TOLERATED ? TONE_ALARM
						: TONE_DOUBT;
}

static void say_event(struct journal *journal, const struct event *event)
{
	unsigned int *said = &journal->lines_said[event->kind];
	enum tone tone = tone_of(event);

	if (*said < LINES_MAX)
		(journal->patient ? say : say_in_passing)(tone, "%s", event->message);
	else if (*said == LINES_MAX)
		say_in_passing(tone, "further %s events go only to --events and --report",
			       event_kind_name(event->kind));
	*said += *said <= LINES_MAX;
}

struct event *journal_add(struct journal *journal, const struct event *event)
{
	struct event *kept = record_add_event(journal->record, event);

	if (journal->events->fd >= 0)
		write_event(journal, event);
	if (!event->silent)
		say_event(journal, event);
	return kept;
}

void journal_add_for_gpus(struct journal *journal, enum event_kind kind, struct gpu_set gpus,
			  const char *reason)
{
	struct event event = { .kind = kind, .at_ns = clock_now_ns() };
	struct text message = TEXT(event.message);

	text_set(event.reason, reason);
	text_add(&message, "%s GPU ", kind == EVENT_BLIND ? "cannot watch" : "lost the lease on");
	gpu_set_describe(gpus, &message);
	text_add(&message, ": %s", reason);

	gpu_set_foreach(gpu, gpus) {
		event.gpu = gpu;
		text_set(event.gpu_id, journal->record->accounts[gpu].is.id);
		journal_add(journal, &event);
		event.silent = true;
	}
}
