#include "machine/world.h"

#include "base/clock.h"
#include "base/quantity.h"

/* As measured on an H200: each context takes this much more than is listed for it. */
#define NVIDIA_CONTEXT_BYTES (8 * MIB)

uint64_t world_context_bytes(const struct machine *machine, unsigned int index)
{
	return machine->gpus[index].model.vendor == VENDOR_NVIDIA ? NVIDIA_CONTEXT_BYTES : 0;
}

unsigned int world_listed_pid(const struct world *world, const struct client *client)
{
	if (client->phase != PHASE_RUNNING && client->phase != PHASE_TEARDOWN)
		return 0;
	if (client->demand.hidden || world->faults.hidden)
		return 0;
	if (client->demand.as_pid)
		return client->demand.as_pid;
	return client->pid + (world->faults.host_pids ? HOST_PID_OFFSET : 0);
}

uint64_t world_used_bytes(const struct world *world, const struct machine *machine,
			  unsigned int index)
{
	uint64_t used_bytes = 0;

	client_foreach(client, world)
		if (client->demand.gpus & GPU_BIT(index) && client->phase != PHASE_GONE)
			used_bytes += client->demand.bytes + world_context_bytes(machine, index);
	return used_bytes;
}

uint64_t world_free_bytes(const struct world *world, const struct machine *machine,
			  unsigned int index)
{
	const struct model *model = &machine->gpus[index].model;
	uint64_t taken_bytes = model->reserved_bytes + world_used_bytes(world, machine, index);

	return taken_bytes < model->total_bytes ? model->total_bytes - taken_bytes : 0;
}

unsigned int world_util_percent(const struct world *world, unsigned int index)
{
	unsigned int percent = 0;

	client_foreach(client, world)
		if (client->demand.gpus & GPU_BIT(index) && client->phase == PHASE_RUNNING)
			percent += client->demand.util_percent;
	return percent < 100 ? percent : 100;
}

unsigned int world_power_mw(const struct world *world, const struct machine *machine,
			    unsigned int index)
{
	const struct model *model = &machine->gpus[index].model;

	return model->idle_watts * 1000 +
	       (model->max_watts - model->idle_watts) * 10 * world_util_percent(world, index);
}

uint64_t world_energy_mj(const struct world *world, const struct machine *machine,
			 unsigned int index, int64_t now_ns)
{
	double seconds = (double)later(now_ns - world->metered_ns, 0) / SEC;

	return world->energy_mj[index] +
	       (uint64_t)(seconds * world_power_mw(world, machine, index));
}
