#include "gpu/nvidia_health.h"

#include "base/scoped.h"

/* Leaves @reading as it is if the call fails. */
#define read_into(reading, nvml, member, ...)                                \
	({                                                                   \
		unsigned int value;                                          \
		if (nvml_call(nvml, member, __VA_ARGS__, &value) == NVML_OK) \
			(reading) = reading_of(value);                       \
	})

/* The rest of a storm stays in the driver's queue for next time, and leaves others some room. */
#define XIDS_AT_ONCE 8

void nvidia_read_sensors(struct nvml_library *nvml, struct nvml_device *card, struct sensors *ret)
{
	read_into(ret->power_mw, nvml, power, card);
	read_into(ret->power_limit_mw, nvml, power_limit, card);
	read_into(ret->temperature_c, nvml, temperature, card, NVML_SENSOR_DIE);
	read_into(ret->core_mhz, nvml, clock, card, NVML_DOMAIN_SM);
	read_into(ret->memory_mhz, nvml, clock, card, NVML_DOMAIN_MEMORY);
}

static unsigned int throttles_of(unsigned long long slowdowns)
{
	static const struct {
		unsigned int slowdowns, throttle;
	} causes[] = {
		{ NVML_SLOW_POWER_CAP, THROTTLE_POWER },
		{ NVML_SLOW_SOFTWARE_THERMAL | NVML_SLOW_HARDWARE_THERMAL, THROTTLE_THERMAL },
		{ NVML_SLOW_POWER_BRAKE, THROTTLE_POWER_BRAKE },
		{ NVML_SLOW_HARDWARE, THROTTLE_HARDWARE },
		{ NVML_SLOW_SYNC_BOOST, THROTTLE_SYNC_BOOST },
	};
	unsigned int throttles = 0;

	for (size_t i = 0; i < ARRAY_SIZE(causes); i++)
		if (slowdowns & causes[i].slowdowns)
			throttles |= causes[i].throttle;
	return throttles;
}

struct reading nvidia_read_throttles(struct nvml_library *nvml, struct nvml_device *card)
{
	unsigned long long slowdowns = 0;
	int result = nvml_call(nvml, slowdowns, card, &slowdowns);

	if (result == NVML_FUNCTION_NOT_FOUND)
		result = nvml_call(nvml, slowdowns_before_535, card, &slowdowns);
	return result == NVML_OK ? reading_of(throttles_of(slowdowns)) : (struct reading){ 0 };
}

static struct incident incident_of(unsigned int gpu, unsigned long long xid)
{
	/* The ones that are not grave are those that NVIDIA's device plugin overlooks. */
	static const struct {
		unsigned int xid;
		bool grave;
		const char *meaning;
	} known[] = {
		{ 13, false, "graphics engine exception" },
		{ 31, false, "memory page fault" },
		{ 43, false, "a program's work was stopped" },
		{ 45, false, "clean-up after an abort" },
		{ 48, true, "double-bit ECC error" },
		{ 63, true, "a memory page was retired" },
		{ 64, true, "a memory page could not be retired" },
		{ 68, false, "video decoder exception" },
		{ 74, true, "NVLink error" },
		{ 79, true, "fallen off the bus" },
		{ 94, true, "contained memory error" },
		{ 95, true, "uncontained memory error" },
		{ 109, false, "context switch timeout" },
		{ 119, true, "GSP timeout" },
		{ 120, true, "GSP error" },
		{ 154, true, "the recovery action has changed" },
	};
	struct incident incident = { .gpu = gpu, .grave = true };
	struct text text = TEXT(incident.text);

	text_add(&text, "Xid %llu", xid);
	for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
		if (known[i].xid == xid) {
			text_add(&text, " (%s)", known[i].meaning);
			incident.grave = known[i].grave;
		}
	}
	return incident;
}

static void subscribe(struct nvml_library *nvml, struct nvml_device *card, struct xid_watch *watch)
{
	struct nvml_event_set *events = NULL;
	int result = nvml_call(nvml, events_new, &events);

	if (result == NVML_OK)
		result = nvml_call(nvml, events_register, card, NVML_EVENT_XID, events);
	if (result == NVML_OK)
		watch->events = events;
	else if (events)
		(void)nvml_call(nvml, events_free, events);
	watch->unsupported = nvml_unsupported(result);
}

static bool concerns(const struct nvml_event *event, const struct gpu_identity *gpu)
{
	return !gpu->has_parent || event->gpu_instance == NVML_NO_INSTANCE ||
	       event->gpu_instance == gpu->gpu_instance;
}

void nvidia_collect_xids(struct nvml_library *nvml, struct nvml_device *card,
			 struct xid_watch *watch, struct snapshot *snapshot)
{
	unsigned int gpu = snapshot->gpu_count - 1;
	struct nvml_event event;
	bool subscribed = watch->events;

	if (!subscribed && !watch->unsupported)
		subscribe(nvml, card, watch);
	snapshot->gpus[gpu].incidents_known = watch->events;
	for (int i = 0; subscribed && i < XIDS_AT_ONCE && snapshot->incident_count < INCIDENT_MAX;
	     i++) {
		if (nvml_call(nvml, events_wait, watch->events, &event, 0) != NVML_OK)
			return;
		if (concerns(&event, &snapshot->gpus[gpu].is))
			snapshot->incidents[snapshot->incident_count++] =
				incident_of(gpu, event.data);
	}
}
