/* The GPUs and processes of a snapshot. */
#include "api/failure.h"
#include "api/snapshot.h"

#define METRIC_COUNT (GPUDIBS_METRIC_MEMORY_CLOCK_MHZ + 1U)

static const char *text_or_null(const char *text)
{
	return *text ? text : NULL;
}

static int pick(const struct reading readings[METRIC_COUNT], enum gpudibs_metric metric,
		uint64_t *ret)
{
	if ((unsigned int)metric >= METRIC_COUNT)
		return failure_set(-EINVAL, "libgpudibs " GPUDIBS_VERSION " has no metric %d",
				   (int)metric);
	if (!readings[metric].known)
		return failure_set(-ENODATA, "the driver gave no such reading");

	*ret = readings[metric].value;
	return 0;
}

int gpudibs_gpu_get_index(const struct gpudibs_gpu *gpu)
{
	return gpu ? (int)gpu->index : failure_null();
}

const char *gpudibs_gpu_get_id(const struct gpudibs_gpu *gpu)
{
	return gpu ? text_or_null(gpu->gpu.is.id) : NULL;
}

const char *gpudibs_gpu_get_name(const struct gpudibs_gpu *gpu)
{
	return gpu ? text_or_null(gpu->gpu.is.name) : NULL;
}

const char *gpudibs_gpu_get_vendor(const struct gpudibs_gpu *gpu)
{
	return gpu ? gpu_vendor_name(&gpu->gpu.is) : NULL;
}

const char *gpudibs_gpu_get_state(const struct gpudibs_gpu *gpu)
{
	return gpu ? gpu_state_name(gpu->state) : NULL;
}

int gpudibs_gpu_get_metric(const struct gpudibs_gpu *gpu, enum gpudibs_metric metric, uint64_t *ret)
{
	if (!gpu || !ret)
		return failure_null();

	const struct gpu *device = &gpu->gpu;
	const struct reading readings[METRIC_COUNT] = {
		[GPUDIBS_METRIC_MEMORY_USED_BYTES] = device->used_bytes,
		[GPUDIBS_METRIC_MEMORY_TOTAL_BYTES] = device->total_bytes,
		[GPUDIBS_METRIC_UTILIZATION_PERCENT] = device->utilization_percent,
		[GPUDIBS_METRIC_GTT_USED_BYTES] = device->gtt_used_bytes,
		[GPUDIBS_METRIC_GTT_TOTAL_BYTES] = device->gtt_total_bytes,
		[GPUDIBS_METRIC_POWER_MW] = device->sensors.power_mw,
		[GPUDIBS_METRIC_POWER_LIMIT_MW] = device->sensors.power_limit_mw,
		[GPUDIBS_METRIC_ENERGY_MJ] = device->energy_mj,
		[GPUDIBS_METRIC_TEMPERATURE_C] = device->sensors.temperature_c,
		[GPUDIBS_METRIC_CORE_CLOCK_MHZ] = device->sensors.core_mhz,
		[GPUDIBS_METRIC_MEMORY_CLOCK_MHZ] = device->sensors.memory_mhz,
	};

	return pick(readings, metric, ret);
}

int gpudibs_gpu_count_processes(const struct gpudibs_gpu *gpu)
{
	if (!gpu)
		return failure_null();
	if (!gpu_answered(&gpu->gpu) || !gpu->gpu.processes_known)
		return failure_set(-ENODATA, "not all that uses GPU %u can be seen%s%s", gpu->index,
				   *gpu->gpu.fault ? ": " : "", gpu->gpu.fault);
	return (int)gpu->process_count;
}

const struct gpudibs_process *gpudibs_gpu_get_process(const struct gpudibs_gpu *gpu, size_t index)
{
	return gpu && index < gpu->process_count ? &gpu->processes[index] : NULL;
}

pid_t gpudibs_process_get_pid(const struct gpudibs_process *process)
{
	return process ? process->usage.pid ?: -ENODATA : failure_null();
}

const char *gpudibs_process_get_user(const struct gpudibs_process *process)
{
	return process ? text_or_null(process->is.user) : NULL;
}

const char *gpudibs_process_get_name(const struct gpudibs_process *process)
{
	return process ? text_or_null(process->is.name) : NULL;
}

const char *gpudibs_process_get_role(const struct gpudibs_process *process)
{
	return process ? role_name(process->role) : NULL;
}

int gpudibs_process_get_metric(const struct gpudibs_process *process, enum gpudibs_metric metric,
			       uint64_t *ret)
{
	if (!process || !ret)
		return failure_null();

	const struct reading readings[METRIC_COUNT] = {
		[GPUDIBS_METRIC_MEMORY_USED_BYTES] = process->usage.memory_bytes,
		[GPUDIBS_METRIC_UTILIZATION_PERCENT] = process->usage.utilization_percent,
		[GPUDIBS_METRIC_MEDIA_UTILIZATION_PERCENT] = process->usage.media_percent,
		[GPUDIBS_METRIC_GTT_USED_BYTES] = process->usage.gtt_bytes,
	};

	return pick(readings, metric, ret);
}
