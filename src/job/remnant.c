#include "job/remnant.h"

#include "base/clock.h"
#include "job/ending.h"

int remnant_end(struct family *family, const struct policy *policy)
{
	scoped(record_free) struct record *record = record_new();
	struct journal journal = { .record = record, .events = &OUTPUT_NONE };
	scoped(ending_clear) struct ending ending;

	ending_init(&ending, family, &journal, policy);
	if (!record)
		return -ENOMEM;
	record->ended_ns = clock_now_ns();
	record->stop = STOP_POLICY;
	while (!ending_advance(&ending))
		clock_poll(NULL, 0, ending.due_ns);
	return ending.beyond_reach.count ? -EBUSY : 0;
}
