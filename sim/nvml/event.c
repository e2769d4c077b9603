/* Xids, for whoever has registered for them beforehand. */
#include "base/clock.h"
#include "nvml/call.h"

#define POLL_NS (5 * MSEC)

struct sim_event_set {
	struct sim_device *devices[GPU_MAX]; /* NULL for those not registered. */
	unsigned int since[GPU_MAX];	     /* The length of the log at registration. */
	unsigned int next;
};

enum sim_result nvmlEventSetCreate(struct sim_event_set **set)
{
	struct call call;
	enum sim_result result = call_system(&call, set);

	if (result)
		return result;
	*set = calloc(1, sizeof(**set));
	return *set ? SIM_SUCCESS : SIM_UNKNOWN;
}

enum sim_result nvmlEventSetFree(struct sim_event_set *set)
{
	struct call call;

	free(set);
	return call_begin(&call);
}

enum sim_result nvmlDeviceGetSupportedEventTypes(struct sim_device *device,
						 unsigned long long *types)
{
	struct call call;
	enum sim_result result = call_device(&call, device, types);

	if (!result)
		*types = call.gpu->is_instance ? 0 : SIM_EVENT_XID;
	return result;
}

enum sim_result nvmlDeviceRegisterEvents(struct sim_device *device, unsigned long long types,
					 struct sim_event_set *set)
{
	struct call call;
	enum sim_result result = call_device(&call, device, set);

	if (result)
		return result;
	if (types != SIM_EVENT_XID || call.gpu->is_instance)
		return SIM_NOT_SUPPORTED;
	set->devices[call.index] = device;
	set->since[call.index] = call.world.faults.xids.count;
	return SIM_SUCCESS;
}

static bool take_event(const struct call *call, struct sim_event_set *set, struct sim_event *ret)
{
	const struct xid_log *log = &call->world.faults.xids;

	if (log->count - set->next > XID_LOG_MAX)
		set->next = log->count - XID_LOG_MAX;
	while (set->next < log->count) {
		struct xid xid = log->entries[set->next++ % XID_LOG_MAX];
		const struct gpu *gpu = &call->machine->gpus[xid.gpu];
		unsigned int card = machine_card_of(call->machine, xid.gpu);

		if (!set->devices[card] || set->next <= set->since[card])
			continue;
		*ret = (struct sim_event){
			.device = set->devices[card],
			.type = SIM_EVENT_XID,
			.data = xid.number,
			.gpu_instance = gpu->is_instance ? gpu->gpu_instance : SIM_NO_INSTANCE,
			.compute_instance =
				gpu->is_instance ? gpu->compute_instance : SIM_NO_INSTANCE,
		};
		return true;
	}
	return false;
}

enum sim_result event_wait(struct sim_event_set *set, struct sim_event *event,
			   unsigned int timeout_ms)
{
	const int64_t deadline_ns = clock_after(timeout_ms * MSEC);
	struct call call;

	for (;;) {
		enum sim_result result = call_system(&call, set && event);

		if (result || take_event(&call, set, event))
			return result;
		if (clock_now_ns() >= deadline_ns)
			return SIM_TIMEOUT;
		clock_poll(NULL, 0, earlier(deadline_ns, clock_after(POLL_NS)));
	}
}
