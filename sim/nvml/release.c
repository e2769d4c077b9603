/* The symbols that not every driver has. This file is built once for each RELEASE. */
#include "nvml/call.h"

/* RELEASE is a driver's first number times 1000, plus its second. */
#define SINCE(major, minor) (RELEASE >= (major)*1000 + (minor))

#define PROCESS_LIST(symbol, contexts, type, entry_size)                                       \
	enum sim_result symbol(struct sim_device *device, unsigned int *count, type entries[]) \
	{                                                                                      \
		return process_list(device, contexts, count, entries, entry_size);             \
	}
#define LIST_V1(symbol, contexts) \
	PROCESS_LIST(symbol, contexts, struct sim_process_v1, sizeof(struct sim_process_v1))
#define LIST_V2(symbol, contexts) \
	PROCESS_LIST(symbol, contexts, struct sim_process_v2, sizeof(struct sim_process_v2))

/* The first 535 drivers made the entries longer and kept the name. */
#if SINCE(535, 43) && !SINCE(535, 98)
#define LIST_V3(symbol, contexts) \
	PROCESS_LIST(symbol, contexts, struct sim_process_v2, sizeof(struct sim_detail))
#else
#define LIST_V3 LIST_V2
#endif

LIST_V1(nvmlDeviceGetComputeRunningProcesses, CONTEXT_COMPUTE)
LIST_V1(nvmlDeviceGetGraphicsRunningProcesses, CONTEXT_GRAPHICS)

#if SINCE(450, 0)
LIST_V2(nvmlDeviceGetComputeRunningProcesses_v2, CONTEXT_COMPUTE)
LIST_V2(nvmlDeviceGetGraphicsRunningProcesses_v2, CONTEXT_GRAPHICS)

#define MIG_SLOTS 7

static bool in_mig_mode(const struct call *call)
{
	return call->world.faults.mig & GPU_BIT(call->index);
}

static bool has_mig(const struct call *call)
{
	return call->gpu->model.has_mig || in_mig_mode(call);
}

enum sim_result nvmlDeviceGetMigMode(struct sim_device *device, unsigned int *current,
				     unsigned int *pending)
{
	struct call call;
	enum sim_result result = call_device(&call, device, current && pending);

	if (result)
		return result;
	if (!has_mig(&call))
		return SIM_NOT_SUPPORTED;
	*current = *pending = in_mig_mode(&call);
	return SIM_SUCCESS;
}

enum sim_result nvmlDeviceGetMaxMigDeviceCount(struct sim_device *device, unsigned int *count)
{
	struct call call;
	enum sim_result result = call_device(&call, device, count);

	if (!result)
		*count = has_mig(&call) ? MIG_SLOTS : 0;
	return result;
}

enum sim_result nvmlDeviceGetMigDeviceHandleByIndex(struct sim_device *device, unsigned int slot,
						    struct sim_device **instance)
{
	struct call call;

	return call_device(&call, device, slot < MIG_SLOTS && instance) ?: SIM_NOT_FOUND;
}
#endif

#if SINCE(470, 0)
LIST_V1(nvmlDeviceGetMPSComputeRunningProcesses, CONTEXT_MPS)
LIST_V2(nvmlDeviceGetMPSComputeRunningProcesses_v2, CONTEXT_MPS)
#endif

#if SINCE(510, 0) && (!SINCE(535, 98) || SINCE(535, 104))
LIST_V3(nvmlDeviceGetComputeRunningProcesses_v3, CONTEXT_COMPUTE)
LIST_V3(nvmlDeviceGetGraphicsRunningProcesses_v3, CONTEXT_GRAPHICS)
LIST_V3(nvmlDeviceGetMPSComputeRunningProcesses_v3, CONTEXT_MPS)
#endif

#if SINCE(510, 0)
enum sim_result nvmlDeviceGetMemoryInfo_v2(struct sim_device *device, struct sim_memory_v2 *memory)
{
	struct call call;
	enum sim_result result = call_device(&call, device, memory);

	if (result)
		return result;
	if (memory->version != SIM_MEMORY_V2)
		return SIM_ARGUMENT_VERSION_MISMATCH;
	memory->total = call.gpu->model.total_bytes;
	memory->reserved = call.gpu->model.reserved_bytes;
	memory->free = world_free_bytes(&call.world, call.machine, call.index);
	memory->used = memory->total - memory->reserved - memory->free;
	return SIM_SUCCESS;
}
#endif

#if SINCE(535, 43)
enum sim_result nvmlDeviceGetConfComputeMemSizeInfo(struct sim_device *device,
						    struct sim_protected_memory *memory)
{
	struct call call;

	return call_device(&call, device, memory) ?: SIM_NOT_SUPPORTED;
}

enum sim_result nvmlDeviceGetCurrentClocksEventReasons(struct sim_device *device,
						       unsigned long long *reasons)
{
	return nvmlDeviceGetCurrentClocksThrottleReasons(device, reasons);
}
#endif

#if SINCE(535, 104)
enum sim_result nvmlDeviceGetRunningProcessDetailList(struct sim_device *device,
						      struct sim_detail_list *list)
{
	static const unsigned int modes[] = { CONTEXT_COMPUTE, CONTEXT_GRAPHICS, CONTEXT_MPS,
					      CONTEXT_COMPUTE | CONTEXT_GRAPHICS | CONTEXT_MPS };

	if (!list || list->mode >= ARRAY_SIZE(modes))
		return SIM_INVALID_ARGUMENT;
	if (list->version != SIM_DETAIL_LIST_V1)
		return SIM_ARGUMENT_VERSION_MISMATCH;
	return process_list(device, modes[list->mode], &list->count, list->entries,
			    sizeof(struct sim_detail));
}
#endif
