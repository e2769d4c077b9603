/* Who is using a GPU. */
#include <string.h>

#include "base/clock.h"
#include "nvml/call.h"

/* What a real driver gives as the room needed, however few the processes. */
#define SAMPLE_SLOTS 72U
#define SAMPLE_PERIOD_US 200000

/* A card lists the processes of all its instances. */
static uint64_t places_of(const struct call *call, const struct client *client)
{
	return client->demand.gpus & (GPU_BIT(call->index) | call->gpu->instances);
}

static unsigned int pid_on_gpu(const struct call *call, const struct client *client)
{
	return places_of(call, client) ? world_listed_pid(&call->world, client) : 0;
}

static bool is_in(const struct call *call, const struct client *client, unsigned int contexts)
{
	return client->demand.contexts & contexts && pid_on_gpu(call, client);
}

static bool is_active(const struct call *call, const struct client *client)
{
	return client->phase == PHASE_RUNNING &&
	       (client->demand.util_percent || client->demand.video_percent) &&
	       pid_on_gpu(call, client);
}

static struct sim_detail detail_of(const struct call *call, const struct client *client)
{
	unsigned int place = gpu_set_next(places_of(call, client), 0);
	const struct gpu *gpu = &call->machine->gpus[place];

	return (struct sim_detail){
		.pid = pid_on_gpu(call, client),
		.used = call->world.faults.no_process_memory ? SIM_NOT_AVAILABLE
							     : demand_bytes(&client->demand, place),
		.gpu_instance = gpu->is_instance ? gpu->gpu_instance : SIM_NO_INSTANCE,
		.compute_instance = gpu->is_instance ? gpu->compute_instance : SIM_NO_INSTANCE,
	};
}

enum sim_result process_list(struct sim_device *device, unsigned int contexts, unsigned int *count,
			     void *entries, size_t entry_size)
{
	struct call call;
	enum sim_result result = call_device(&call, device, count);

	if (result)
		return result;
	if (call.world.faults.no_process_list)
		return SIM_NOT_SUPPORTED;

	unsigned int room = entries ? *count : 0;
	char *next = entries;

	*count = 0;
	client_foreach(client, &call.world)
		*count += is_in(&call, client, contexts);
	if (*count > room)
		return SIM_INSUFFICIENT_SIZE;

	client_foreach(client, &call.world) {
		if (!next || !is_in(&call, client, contexts))
			continue;

		struct sim_detail detail = detail_of(&call, client);

		next = mempcpy(next, &detail, entry_size);
	}
	return SIM_SUCCESS;
}

/* The work of an MPS client runs in the server's context, and is put down to the server. */
static unsigned int pid_of_worker(const struct call *call, const struct client *client)
{
	if (client->demand.contexts & CONTEXT_MPS)
		client_foreach(server, &call->world)
			if (server->demand.serves_mps && pid_on_gpu(call, server))
				return pid_on_gpu(call, server);
	return pid_on_gpu(call, client);
}

static unsigned int double_up(unsigned int percent)
{
	return percent < 50 ? 2 * percent : 100;
}

enum sim_result nvmlDeviceGetProcessUtilization(struct sim_device *device,
						struct sim_sample *samples, unsigned int *count,
						unsigned long long since_us)
{
	struct call call;
	enum sim_result result = call_device(&call, device, count);
	unsigned long long now_us = (unsigned long long)clock_wall_ns() / 1000;
	unsigned int active = 0;

	if (result)
		return result;
	if (call.world.faults.no_process_list || call.gpu->is_instance ||
	    world_in_mig_mode(&call.world, call.machine, call.index))
		return SIM_NOT_SUPPORTED;

	client_foreach(client, &call.world)
		active += is_active(&call, client);
	if (!samples || *count < active) {
		*count = active > SAMPLE_SLOTS ? active : SAMPLE_SLOTS;
		return SIM_INSUFFICIENT_SIZE;
	}
	if (!active || since_us >= now_us)
		return SIM_NOT_FOUND;

	/* Each of the driver's samples names one process, so those that share a GPU take turns. */
	unsigned long long tick = now_us / SAMPLE_PERIOD_US;
	bool one_sample = active > 1 && tick - since_us / SAMPLE_PERIOD_US <= 1;
	struct sim_sample *first = samples;

	client_foreach(client, &call.world)
		if (is_active(&call, client) && (!one_sample || tick++ % 2))
			*samples++ = (struct sim_sample){
				.pid = pid_of_worker(&call, client),
				.timestamp_us = now_us,
				.sm = one_sample ? double_up(client->demand.util_percent)
						 : client->demand.util_percent,
				.memory = client->demand.util_percent / 2,
				.decoder = client->demand.video_percent,
			};
	*count = (unsigned int)(samples - first);
	return SIM_SUCCESS;
}
