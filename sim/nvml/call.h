/* What every call into the stand-in goes through: the count, the faults, a look at the world. */
#pragma once

#include <stddef.h>

#include "machine/state.h"
#include "nvml/abi.h"

#pragma GCC visibility push(default)
#define DECLARE(symbol, parameters) enum sim_result symbol parameters;
SIM_FUNCTIONS(DECLARE)
#undef DECLARE
const char *nvmlErrorString(enum sim_result result);
#pragma GCC visibility pop

struct call {
	const struct machine *machine;
	const struct gpu *gpu; /* This and the index are set for calls on a device. */
	unsigned int index;
	uint64_t absent; /* The GPUs whose nodes the library did not find when it started. */
	struct world world;
};

enum sim_result call_begin(struct call *call);
enum sim_result call_begin_on(struct call *call, struct sim_device *device);

/* @valid: whether the other arguments are acceptable. Inline, so that analysers can follow it. */
static inline enum sim_result call_system(struct call *call, bool valid)
{
	return valid ? call_begin(call) : SIM_INVALID_ARGUMENT;
}

static inline enum sim_result call_device(struct call *call, struct sim_device *device, bool valid)
{
	return valid ? call_begin_on(call, device) : SIM_INVALID_ARGUMENT;
}

/* Carries on from call_system() to the handle of the GPU at @index. */
enum sim_result call_attach(struct call *call, unsigned int index, struct sim_device **ret);

/* Carries on from call_device(). */
enum sim_result call_read(const struct call *call, enum sensor sensor, uint64_t *ret);

enum sim_result call_return_text(const char *text, char *buffer, unsigned int size);

/* A process list whose entries are the first @entry_size bytes of struct sim_detail. */
enum sim_result process_list(struct sim_device *device, unsigned int contexts, unsigned int *count,
			     void *entries, size_t entry_size);

enum sim_result memory_read(struct sim_device *device, struct sim_memory_v2 *ret);

enum sim_result event_wait(struct sim_event_set *set, struct sim_event *event,
			   unsigned int timeout_ms);
