#include "job/remnant.h"

#include "base/clock.h"
#include "job/ending.h"
#include "job/herald.h"

int remnant_end(struct family *family, const struct policy *policy)
{
	scoped(record_free) struct record *record = record_new();
	const struct output nowhere = OUTPUT_NONE;
	struct herald herald;
	struct journal journal = herald_open(&herald, record, &nowhere);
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
