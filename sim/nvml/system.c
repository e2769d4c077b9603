/* The calls that need no handle. */
#include <string.h>

#include "base/text.h"
#include "nvml/call.h"

enum sim_result nvmlInit(void)
{
	return nvmlInit_v2();
}

enum sim_result nvmlInitWithFlags(unsigned int flags)
{
	(void)flags;
	return nvmlInit_v2();
}

const char *nvmlErrorString(enum sim_result result)
{
	switch (result) {
	case SIM_SUCCESS:
		return "Success";
	case SIM_UNINITIALIZED:
		return "Uninitialized";
	case SIM_INVALID_ARGUMENT:
		return "Invalid Argument";
	case SIM_NOT_SUPPORTED:
		return "Not Supported";
	case SIM_NO_PERMISSION:
		return "Insufficient Permissions";
	case SIM_NOT_FOUND:
		return "Not Found";
	case SIM_INSUFFICIENT_SIZE:
		return "Insufficient Size";
	case SIM_DRIVER_NOT_LOADED:
		return "Driver Not Loaded";
	case SIM_TIMEOUT:
		return "Timeout";
	case SIM_GPU_IS_LOST:
		return "GPU is lost";
	case SIM_LIB_RM_VERSION_MISMATCH:
		return "Driver/library version mismatch";
	case SIM_ARGUMENT_VERSION_MISMATCH:
		return "Argument version mismatch";
	case SIM_UNKNOWN:
		break;
	}
	return "Unknown Error";
}

enum sim_result nvmlSystemGetDriverVersion(char *version, unsigned int size)
{
	struct call call;
	enum sim_result result = call_system(&call, version);

	if (result)
		return result;
	return call_return_text(call.world.faults.host_pids ? HOST_PID_DRIVER
							    : call.machine->driver_version,
				version, size);
}

/* One that a cgroup denies is counted, and one whose node is absent or closed to us is not. */
static uint64_t counted_gpus(const struct call *call)
{
	return machine_gpus_of(call->machine, VENDOR_NVIDIA) & ~call->absent;
}

enum sim_result nvmlDeviceGetCount_v2(unsigned int *count)
{
	struct call call;
	enum sim_result result = call_system(&call, count);

	if (!result)
		*count = gpu_set_count(counted_gpus(&call));
	return result;
}

enum sim_result nvmlDeviceGetHandleByIndex_v2(unsigned int index, struct sim_device **device)
{
	struct call call;
	enum sim_result result = call_system(&call, device);

	if (result)
		return result;
	gpu_set_foreach(gpu, counted_gpus(&call))
		if (index-- == 0)
			return call_attach(&call, gpu, device);
	return SIM_INVALID_ARGUMENT;
}

enum sim_result nvmlDeviceGetHandleByUUID(const char *uuid, struct sim_device **device)
{
	struct call call;
	enum sim_result result = call_system(&call, uuid && device);

	for (unsigned int i = 0; !result && i < call.machine->gpu_count; i++)
		if (strcmp(uuid, call.machine->gpus[i].id) == 0 &&
		    !(call.world.faults.destroyed & GPU_BIT(i)))
			return call_attach(&call, i, device);
	return result ?: SIM_NOT_FOUND;
}

/* The domain may have any number of digits. */
static bool is_at(const struct gpu *gpu, const char *address)
{
	char rest[16], *end;

	text_format(rest, ":%02x:%02x.0", gpu->bus, gpu->device);
	return strtoul(address, &end, 16) == gpu->domain && strcasecmp(end, rest) == 0;
}

enum sim_result nvmlDeviceGetHandleByPciBusId_v2(const char *address, struct sim_device **device)
{
	struct call call;
	enum sim_result result = call_system(&call, address && device);

	if (result)
		return result;
	gpu_set_foreach(gpu, counted_gpus(&call))
		if (is_at(&call.machine->gpus[gpu], address))
			return call_attach(&call, gpu, device);
	return SIM_NOT_FOUND;
}
