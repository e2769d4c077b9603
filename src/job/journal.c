#include "job/journal.h"

#include "base/clock.h"

struct event *journal_add(struct journal *journal, const struct event *event)
{
	struct event *kept = record_add_event(journal->record, event);

	journal->tell(journal->listener, event);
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
