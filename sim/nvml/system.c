/* The calls that need no handle. */
#include <string.h>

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
	case SIM_GPU_IS_LOST:
		return "GPU is lost";
	case SIM_LIB_RM_VERSION_MISMATCH:
		return "Driver/library version mismatch";
	case SIM_ARGUMENT_VERSION_MISMATCH:
		return "Argument version mismatch";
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

/* NVIDIA's GPUs come first, so NVML's indices are the machine's. */
static unsigned int count_gpus(const struct call *call)
{
	return (unsigned int)__builtin_popcountll(machine_gpus_of(call->machine, VENDOR_NVIDIA));
}

enum sim_result nvmlDeviceGetCount_v2(unsigned int *count)
{
	struct call call;
	enum sim_result result = call_system(&call, count);

	if (!result)
		*count = count_gpus(&call);
	return result;
}

enum sim_result nvmlDeviceGetHandleByIndex_v2(unsigned int index, struct sim_device **device)
{
	struct call call;
	enum sim_result result = call_system(&call, device);

	if (result)
		return result;
	return index < count_gpus(&call) ? call_attach(&call, index, device) : SIM_INVALID_ARGUMENT;
}

enum sim_result nvmlDeviceGetHandleByUUID(const char *uuid, struct sim_device **device)
{
	struct call call;
	enum sim_result result = call_system(&call, uuid && device);

	for (unsigned int i = 0; !result && i < count_gpus(&call); i++)
		if (strcmp(uuid, call.machine->gpus[i].id) == 0)
			return call_attach(&call, i, device);
	return result ?: SIM_NOT_FOUND;
}

/* The bus in DOMAIN:BUS:00.0, where the domain is 0; else a number that no bus has. */
static unsigned long parse_bus(const char *address)
{
	char *end;
	unsigned long domain = strtoul(address, &end, 16);

	if (domain != 0 || *end != ':')
		return ~0UL;

	unsigned long bus = strtoul(end + 1, &end, 16);

	return strcmp(end, ":00.0") == 0 ? bus : ~0UL;
}

enum sim_result nvmlDeviceGetHandleByPciBusId_v2(const char *address, struct sim_device **device)
{
	struct call call;
	enum sim_result result = call_system(&call, address && device);

	for (unsigned int i = 0; !result && i < count_gpus(&call); i++)
		if (parse_bus(address) == call.machine->gpus[i].bus)
			return call_attach(&call, i, device);
	return result ?: SIM_NOT_FOUND;
}
