/* What a GPU is doing. */
#include "nvml/call.h"

#define VIDEO_PERIOD_US 200000

static enum sim_result sense(struct sim_device *device, enum sensor sensor, unsigned int *ret)
{
	struct call call;
	uint64_t value = 0;
	enum sim_result result =
		call_device(&call, device, ret) ?: call_read(&call, sensor, &value);

	if (!result)
		*ret = (unsigned int)value;
	return result;
}

enum sim_result memory_read(struct sim_device *device, struct sim_memory_v2 *ret)
{
	struct call call;
	uint64_t used_bytes = 0;
	enum sim_result result =
		call_begin_on(&call, device) ?: call_read(&call, SENSOR_USED_BYTES, &used_bytes);

	if (result)
		return result;
	ret->total = call.gpu->model.total_bytes;
	ret->reserved = call.gpu->model.reserved_bytes;
	ret->free = minus_or_zero(ret->total - ret->reserved, used_bytes);
	ret->used = ret->total - ret->reserved - ret->free;
	return SIM_SUCCESS;
}

enum sim_result nvmlDeviceGetMemoryInfo(struct sim_device *device, struct sim_memory *memory)
{
	struct sim_memory_v2 v2;
	enum sim_result result = memory ? memory_read(device, &v2) : SIM_INVALID_ARGUMENT;

	if (!result)
		*memory = (struct sim_memory){ v2.total, v2.free, v2.used + v2.reserved };
	return result;
}

enum sim_result nvmlDeviceGetUtilizationRates(struct sim_device *device,
					      struct sim_utilization *rates)
{
	enum sim_result result =
		rates ? sense(device, SENSOR_UTIL_PERCENT, &rates->gpu) : SIM_INVALID_ARGUMENT;

	if (!result)
		rates->memory = rates->gpu / 2;
	return result;
}

/* Video work is decoding, so the encoder rests. */
enum sim_result nvmlDeviceGetEncoderUtilization(struct sim_device *device, unsigned int *percent,
						unsigned int *period_us)
{
	enum sim_result result = nvmlDeviceGetDecoderUtilization(device, percent, period_us);

	if (!result)
		*percent = 0;
	return result;
}

enum sim_result nvmlDeviceGetDecoderUtilization(struct sim_device *device, unsigned int *percent,
						unsigned int *period_us)
{
	struct call call;
	enum sim_result result = call_device(&call, device, percent && period_us);
	unsigned int sum = 0;

	if (result)
		return result;
	client_foreach(client, &call.world)
		if (client->demand.gpus & GPU_BIT(call.index) && client->phase == PHASE_RUNNING)
			sum += client->demand.video_percent;
	*percent = sum < 100 ? sum : 100;
	*period_us = VIDEO_PERIOD_US;
	return SIM_SUCCESS;
}

enum sim_result nvmlDeviceGetTotalEnergyConsumption(struct sim_device *device,
						    unsigned long long *energy_mj)
{
	struct call call;
	uint64_t value = 0;
	enum sim_result result =
		call_device(&call, device, energy_mj) ?: call_read(&call, SENSOR_ENERGY_MJ, &value);

	if (!result)
		*energy_mj = value;
	return result;
}

enum sim_result nvmlDeviceGetPowerUsage(struct sim_device *device, unsigned int *power_mw)
{
	return sense(device, SENSOR_POWER_MW, power_mw);
}

enum sim_result nvmlDeviceGetEnforcedPowerLimit(struct sim_device *device, unsigned int *limit_mw)
{
	return sense(device, SENSOR_POWER_LIMIT_MW, limit_mw);
}

enum sim_result nvmlDeviceGetTemperature(struct sim_device *device, unsigned int sensor,
					 unsigned int *celsius)
{
	return sensor == 0 ? sense(device, SENSOR_TEMPERATURE_C, celsius) : SIM_INVALID_ARGUMENT;
}

enum sim_result nvmlDeviceGetFanSpeed(struct sim_device *device, unsigned int *percent)
{
	struct call call;
	enum sim_result result = call_device(&call, device, percent);

	if (result)
		return result;
	if (!call.machine->has_display)
		return SIM_NOT_SUPPORTED;
	*percent = 30 + world_util_percent(&call.world, call.index) / 2;
	return SIM_SUCCESS;
}

enum sim_result nvmlDeviceGetClockInfo(struct sim_device *device, unsigned int clock,
				       unsigned int *mhz)
{
	if (clock > 3)
		return SIM_INVALID_ARGUMENT;
	return sense(device, clock == SIM_CLOCK_MEMORY ? SENSOR_MEMORY_MHZ : SENSOR_CORE_MHZ, mhz);
}

enum sim_result nvmlDeviceGetCurrentClocksThrottleReasons(struct sim_device *device,
							  unsigned long long *reasons)
{
	static const unsigned long long bits[THROTTLE_COUNT] = {
		[THROTTLE_POWER] = SIM_CLOCKS_POWER_CAP,
		[THROTTLE_THERMAL] = SIM_CLOCKS_THERMAL,
		[THROTTLE_POWER_BRAKE] = SIM_CLOCKS_POWER_BRAKE,
		[THROTTLE_HARDWARE] = SIM_CLOCKS_HARDWARE,
		[THROTTLE_SYNC_BOOST] = SIM_CLOCKS_SYNC_BOOST,
	};
	struct call call;
	uint64_t throttles = 0;
	enum sim_result result = call_device(&call, device, reasons)
					 ?: call_read(&call, SENSOR_THROTTLES, &throttles);

	if (result)
		return result;
	*reasons = world_util_percent(&call.world, call.index) ? 0 : SIM_CLOCKS_IDLE;
	for (unsigned int i = 0; i < THROTTLE_COUNT; i++)
		*reasons |= throttles & 1U << i ? bits[i] : 0;
	return SIM_SUCCESS;
}
