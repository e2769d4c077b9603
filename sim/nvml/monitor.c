/* What gpudibs never asks, but nvitop and its kind do not run without. */
#include "nvml/call.h"

#define CUDA_VERSION 13000
#define PSTATE_BUSY 0
#define PSTATE_IDLE 8

static enum sim_result unsupported(struct sim_device *device, bool valid)
{
	struct call call;

	return call_device(&call, device, valid) ?: SIM_NOT_SUPPORTED;
}

enum sim_result nvmlSystemGetCudaDriverVersion(int *version)
{
	struct call call;
	enum sim_result result = call_system(&call, version);

	if (!result)
		*version = CUDA_VERSION;
	return result;
}

enum sim_result nvmlDeviceGetPowerManagementLimit(struct sim_device *device, unsigned int *limit_mw)
{
	return nvmlDeviceGetEnforcedPowerLimit(device, limit_mw);
}

enum sim_result nvmlDeviceGetDisplayActive(struct sim_device *device, unsigned int *active)
{
	struct call call;
	enum sim_result result = call_device(&call, device, active);

	if (!result)
		*active = call.machine->has_display;
	return result;
}

enum sim_result nvmlDeviceGetPerformanceState(struct sim_device *device, unsigned int *state)
{
	struct call call;
	enum sim_result result = call_device(&call, device, state);

	if (!result)
		*state = world_util_percent(&call.world, call.index) ? PSTATE_BUSY : PSTATE_IDLE;
	return result;
}

/* As large as the memory, as on a server card, and with nothing mapped. */
enum sim_result nvmlDeviceGetBAR1MemoryInfo(struct sim_device *device, struct sim_bar1 *bar1)
{
	struct call call;
	enum sim_result result = call_device(&call, device, bar1);

	if (!result)
		*bar1 = (struct sim_bar1){ call.gpu->model.total_bytes, call.gpu->model.total_bytes,
					   0 };
	return result;
}

/* NOLINTBEGIN(readability-non-const-parameter): the signatures are NVIDIA's. */
enum sim_result nvmlDeviceGetDriverModel(struct sim_device *device, unsigned int *current,
					 unsigned int *pending)
{
	return unsupported(device, current || pending);
}

enum sim_result nvmlDeviceGetTotalEccErrors(struct sim_device *device, unsigned int kind,
					    unsigned int period, unsigned long long *count)
{
	return unsupported(device, kind <= 1 && period <= 1 && count);
}
/* NOLINTEND(readability-non-const-parameter) */
