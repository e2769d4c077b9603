/* What a GPU is doing. Apart from memory, all of it follows from its utilisation. */
#include "base/clock.h"
#include "nvml/call.h"

static unsigned int util_percent(const struct call *call)
{
	return world_util_percent(&call->world, call->index);
}

enum sim_result nvmlDeviceGetMemoryInfo(struct sim_device *device, struct sim_memory *memory)
{
	struct call call;
	enum sim_result result = call_device(&call, device, memory);

	if (result)
		return result;
	memory->total = call.gpu->model.total_bytes;
	memory->free = world_free_bytes(&call.world, call.machine, call.index);
	memory->used = memory->total - memory->free;
	return SIM_SUCCESS;
}

enum sim_result nvmlDeviceGetUtilizationRates(struct sim_device *device,
					      struct sim_utilization *rates)
{
	struct call call;
	enum sim_result result = call_device(&call, device, rates);

	if (result)
		return result;
	if (call.world.faults.mig & GPU_BIT(call.index))
		return SIM_NOT_SUPPORTED;
	rates->gpu = util_percent(&call);
	rates->memory = rates->gpu / 2;
	return SIM_SUCCESS;
}

enum sim_result nvmlDeviceGetEncoderUtilization(struct sim_device *device, unsigned int *percent,
						unsigned int *period_us)
{
	struct call call;
	enum sim_result result = call_device(&call, device, percent && period_us);

	if (result)
		return result;
	*percent = 0;
	*period_us = 200000;
	return SIM_SUCCESS;
}

enum sim_result nvmlDeviceGetDecoderUtilization(struct sim_device *device, unsigned int *percent,
						unsigned int *period_us)
{
	return nvmlDeviceGetEncoderUtilization(device, percent, period_us);
}

enum sim_result nvmlDeviceGetTotalEnergyConsumption(struct sim_device *device,
						    unsigned long long *energy_mj)
{
	struct call call;
	enum sim_result result = call_device(&call, device, energy_mj);

	if (!result)
		*energy_mj = world_energy_mj(&call.world, call.machine, call.index, clock_now_ns());
	return result;
}

enum sim_result nvmlDeviceGetPowerUsage(struct sim_device *device, unsigned int *power_mw)
{
	struct call call;
	enum sim_result result = call_device(&call, device, power_mw);

	if (!result)
		*power_mw = world_power_mw(&call.world, call.machine, call.index);
	return result;
}

enum sim_result nvmlDeviceGetEnforcedPowerLimit(struct sim_device *device, unsigned int *limit_mw)
{
	struct call call;
	enum sim_result result = call_device(&call, device, limit_mw);

	if (!result)
		*limit_mw = call.gpu->model.max_watts * 1000;
	return result;
}

enum sim_result nvmlDeviceGetTemperature(struct sim_device *device, unsigned int sensor,
					 unsigned int *celsius)
{
	struct call call;
	enum sim_result result = call_device(&call, device, sensor == 0 && celsius);

	if (!result)
		*celsius = 32 + util_percent(&call) * 2 / 5;
	return result;
}

enum sim_result nvmlDeviceGetFanSpeed(struct sim_device *device, unsigned int *percent)
{
	struct call call;
	enum sim_result result = call_device(&call, device, percent);

	if (result)
		return result;
	if (!call.machine->has_display)
		return SIM_NOT_SUPPORTED;
	*percent = 30 + util_percent(&call) / 2;
	return SIM_SUCCESS;
}

enum sim_result nvmlDeviceGetClockInfo(struct sim_device *device, unsigned int clock,
				       unsigned int *mhz)
{
	struct call call;
	enum sim_result result = call_device(&call, device, clock <= 3 && mhz);

	if (!result)
		*mhz = util_percent(&call) ? 1980 : 345;
	return result;
}

enum sim_result nvmlDeviceGetCurrentClocksThrottleReasons(struct sim_device *device,
							  unsigned long long *reasons)
{
	struct call call;
	enum sim_result result = call_device(&call, device, reasons);

	if (!result)
		*reasons = util_percent(&call) ? 0 : SIM_CLOCKS_IDLE;
	return result;
}
