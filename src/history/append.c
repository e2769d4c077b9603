#include "history/append.h"

#include "base/clock.h"
#include "lock/logbook.h"

int history_append(const struct state *state, const struct entry *entry)
{
	scoped_json json_t *json = entry_to_json(entry);

	return logbook_add(state, json);
}

int history_append_reservation(const struct state *state, const struct claim *claim,
			       const struct snapshot *machine, int64_t waited_ns)
{
	scoped(entry_clear) struct entry entry;

	if (entry_init(&entry, ENTRY_RESERVATION, claim) < 0)
		return -ENOMEM;
	entry.started_wall_ns = claim->since_wall_ns;
	entry.waited_ns = waited_ns;
	entry.ends_if_idle = claim->idle_ns;
	entry.ran_ns = later(0, claim->expires_wall_ns - claim->since_wall_ns);
	gpu_set_foreach(gpu, claim->gpus)
		if (!entry_add_gpu(&entry, claim, gpu, &machine->gpus[gpu].is,
				   machine->gpus[gpu].total_bytes))
			return -ENOMEM;
	return history_append(state, &entry);
}
