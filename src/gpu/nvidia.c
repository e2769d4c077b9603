/* NVIDIA GPUs, through NVML alone: under WSL there is nothing in /dev or /proc to read. */
#include <string.h>

#include "base/clock.h"
#include "base/scoped.h"
#include "gpu/backend.h"
#include "gpu/cuda_mask.h"
#include "gpu/nvidia_health.h"
#include "gpu/pci.h"

/* The first memory call counts the driver's own reservation as used. An H200's is 615 MiB. */
#define V1_RESERVATION_BYTES (640 * MIB)
/* Each context costs a little that is charged to nobody: 8 MiB on an H200. */
#define CONTEXT_OVERHEAD_BYTES (10 * MIB)
/* The driver takes a load sample every 1/6 s to 1 s, of busy processes only. */
#define LOAD_PERIOD_US 1200000U
#define LOAD_SAMPLES 1024U

struct device {
	struct nvml_device *handle;
	unsigned long long last_load_us;
	struct xid_watch xids;
};

struct nvidia {
	struct nvml_library nvml;
	bool host_pids;
	struct device devices[GPU_MAX];
	struct nvml_process_sample loads[LOAD_SAMPLES];
};

static int nvidia_open(struct error *error, void **ret)
{
	scoped_free struct nvidia *nvidia = calloc(1, sizeof(*nvidia));
	char version[NVML_TEXT_MAX] = "";
	unsigned int count = 0;

	if (!nvidia)
		return error_set(error, -ENOMEM, "out of memory");

	int r = nvml_library_load(&nvidia->nvml, error);

	if (r < 0)
		return r;
	r = nvml_call(&nvidia->nvml, count, &count);
	if (r != NVML_OK)
		return error_set(
			error, -EIO,
			"the NVIDIA driver cannot count its GPUs (NVML error %d); see what "
			"nvidia-smi and dmesg say",
			r);
	if (count == 0)
		return error_set(error, -ENODEV, "the driver has no GPU");

	(void)nvml_call(&nvidia->nvml, driver_version, version, sizeof(version) - 1);
	nvidia->host_pids = nvml_gives_host_pids(version);
	*ret = take_ptr(&nvidia);
	return count > INT_MAX ? INT_MAX : (int)count;
}

static void set_fault(struct gpu *gpu, int result)
{
	if (result == NVML_GPU_IS_LOST)
		text_set(gpu->fault, "it is lost (fallen off the bus)");
	else if (result == NVML_RESET_REQUIRED)
		text_set(gpu->fault, "it needs a reset");
	else
		text_format(gpu->fault, "the driver reports NVML error %d", result);
}

static void describe_address(struct nvml_library *nvml, struct nvml_device *handle, struct gpu *gpu)
{
	struct nvml_pci pci = { 0 };
	unsigned int minor;

	if (nvml_call(nvml, pci, handle, &pci) == NVML_OK) {
		uint64_t address = pci_address(pci.domain, pci.bus, pci.device, 0);

		/* Only the string has the function number. */
		pci.bus_id[sizeof(pci.bus_id) - 1] = '\0';
		(void)pci_parse(pci.bus_id, &address);
		text_set(gpu->is.pci, pci_format(address).text);
		gpu->is.runtime_order = address + 1;
	}
	if (nvml_call(nvml, minor, handle, &minor) == NVML_OK)
		text_format(gpu->node, "nvidia%u", minor);
}

static int nvidia_describe(void *backend, unsigned int device, struct gpu *gpu)
{
	struct nvidia *nvidia = backend;
	struct nvml_library *nvml = &nvidia->nvml;
	struct nvml_device **handle = &nvidia->devices[device].handle;
	char uuid[NVML_TEXT_MAX + 1] = "", name[NVML_TEXT_MAX + 1] = "";
	int result = nvml_call(nvml, handle, device, handle);

	if (result == NVML_NO_PERMISSION)
		return -EPERM;
	if (result == NVML_OK)
		result = nvml_call(nvml, uuid, *handle, uuid, NVML_TEXT_MAX);
	if (result != NVML_OK) {
		set_fault(gpu, result);
		return -EIO;
	}

	text_set(gpu->is.id, uuid);
	text_set(gpu->is.uuid, uuid);
	if (nvml_call(nvml, name, *handle, name, NVML_TEXT_MAX) == NVML_OK)
		text_set(gpu->is.name, name);
	describe_address(nvml, *handle, gpu);
	gpu->host_pids = nvidia->host_pids;
	return 0;
}

/* A process with two kinds of context is in two lists, each time with all its memory. */
static int merge_list(struct nvml_library *nvml, struct nvml_device *handle, enum nvml_list list,
		      struct snapshot *snapshot)
{
	static const unsigned int kinds[] = { USAGE_COMPUTE, USAGE_GRAPHICS, USAGE_MPS_CLIENT };
	const struct nvml_process_v1 *processes = NULL;
	unsigned int count = 0;
	int result = nvml_library_list(nvml, handle, list, &processes, &count);

	for (unsigned int i = 0; i < count; i++) {
		struct usage *usage = snapshot_note_usage(snapshot, snapshot->gpu_count - 1,
							  (pid_t)processes[i].pid);

		if (!usage)
			return NVML_INSUFFICIENT_SIZE;
		usage->kinds |= kinds[list];
		if (processes[i].used_bytes != NVML_UNAVAILABLE)
			reading_raise(&usage->memory_bytes, reading_of(processes[i].used_bytes));
	}
	return result;
}

static int read_memory(struct nvml_library *nvml, struct nvml_device *handle, struct gpu *gpu)
{
	struct nvml_memory_v2 v2 = { .version = NVML_MEMORY_V2 };
	struct nvml_memory_v1 v1;

	if (nvml_call(nvml, memory_v2, handle, &v2) == NVML_OK) {
		gpu->total_bytes = reading_of(v2.total);
		gpu->used_bytes = reading_of(v2.used);
		return NVML_OK;
	}

	int result = nvml_call(nvml, memory_v1, handle, &v1);

	if (result == NVML_OK) {
		gpu->total_bytes = reading_of(v1.total);
		gpu->used_bytes = reading_of(v1.used);
		gpu->overhead_bytes += V1_RESERVATION_BYTES;
	}
	return result;
}

static void average_loads(const struct nvml_process_sample *loads, unsigned int count,
			  struct usage *usage)
{
	uint64_t compute = 0, media = 0, found = 0;

	for (const struct nvml_process_sample *load = loads; load < loads + count; load++) {
		if ((pid_t)load->pid != usage->pid)
			continue;
		compute += load->sm;
		media += load->encoder > load->decoder ? load->encoder : load->decoder;
		found++;
	}
	/* The work of an MPS client may be put down to the server, so this is no sign of rest. */
	if (!found && usage->kinds & USAGE_MPS_CLIENT)
		return;
	usage->utilization_percent = reading_of(found ? compute / found : 0);
	usage->media_percent = reading_of(found ? media / found : 0);
}

static void read_loads(struct nvidia *nvidia, struct device *device, struct snapshot *snapshot,
		       unsigned int first_usage)
{
	unsigned long long oldest_us = (unsigned long long)clock_wall_ns() / 1000 - LOAD_PERIOD_US;
	bool recent = device->last_load_us - oldest_us <= LOAD_PERIOD_US;
	unsigned int count = LOAD_SAMPLES;
	int result = nvml_call(&nvidia->nvml, process_samples, device->handle, nvidia->loads,
			       &count, recent ? device->last_load_us : oldest_us);

	if (result == NVML_NOT_FOUND && recent)
		return; /* The next sample is not due yet, so this is no sign of rest. */
	if (result == NVML_NOT_FOUND)
		count = 0;
	else if (result != NVML_OK || count > LOAD_SAMPLES) {
		snapshot->gpus[snapshot->gpu_count - 1].process_load_unsupported = true;
		return;
	}

	device->last_load_us = 0;
	for (unsigned int i = 0; i < count; i++)
		if (nvidia->loads[i].timestamp_us > device->last_load_us)
			device->last_load_us = nvidia->loads[i].timestamp_us;
	for (unsigned int i = first_usage; i < snapshot->usage_count; i++)
		average_loads(nvidia->loads, count, &snapshot->usages[i]);
}

static int read_use(struct nvml_library *nvml, struct nvml_device *handle,
		    struct snapshot *snapshot)
{
	struct gpu *gpu = &snapshot->gpus[snapshot->gpu_count - 1];

	for (enum nvml_list list = 0; list < NVML_LIST_COUNT; list++) {
		int result = merge_list(nvml, handle, list, snapshot);

		if (result != NVML_OK && !nvml_unsupported(result))
			return result;
		if (list == NVML_LIST_COMPUTE)
			gpu->processes_known = result == NVML_OK;
	}
	return read_memory(nvml, handle, gpu);
}

static void nvidia_sample(void *backend, unsigned int index, unsigned int details,
			  struct snapshot *snapshot)
{
	struct nvidia *nvidia = backend;
	struct nvml_library *nvml = &nvidia->nvml;
	struct device *device = &nvidia->devices[index];
	struct gpu *gpu = &snapshot->gpus[snapshot->gpu_count - 1];
	unsigned int first_usage = snapshot->usage_count, mig = 0, pending_mig;
	struct nvml_utilization utilization;
	unsigned long long energy_mj;

	if (details & SAMPLE_SENSORS)
		nvidia_read_sensors(nvml, device->handle, &gpu->sensors);
	if (details & (SAMPLE_SENSORS | SAMPLE_HEALTH))
		gpu->sensors.throttles = nvidia_read_throttles(nvml, device->handle);
	if (details & SAMPLE_HEALTH)
		nvidia_collect_xids(nvml, device->handle, &device->xids, snapshot);
	if (details & SAMPLE_MODE &&
	    nvml_call(nvml, mig_mode, device->handle, &mig, &pending_mig) == NVML_OK && mig) {
		text_set(gpu->fault, "it is in MIG mode, and only whole GPUs can be leased");
		gpu->partitioned = true;
		return;
	}
	if (details & SAMPLE_UTILIZATION &&
	    nvml_call(nvml, utilization, device->handle, &utilization) == NVML_OK)
		gpu->utilization_percent = reading_of(utilization.gpu);

	int result = read_use(nvml, device->handle, snapshot);

	if (result != NVML_OK && !nvml_unsupported(result)) {
		set_fault(gpu, result);
		return;
	}
	gpu->overhead_bytes += (snapshot->usage_count - first_usage) * CONTEXT_OVERHEAD_BYTES;

	if (details & SAMPLE_PROCESS_LOAD)
		read_loads(nvidia, device, snapshot, first_usage);
	if (details & SAMPLE_ENERGY &&
	    nvml_call(nvml, energy, device->handle, &energy_mj) == NVML_OK)
		gpu->energy_mj = reading_of(energy_mj);
}

const struct backend_ops nvidia_backend = {
	.name = "nvidia",
	.open = nvidia_open,
	.describe = nvidia_describe,
	.sample = nvidia_sample,
	.read_mask = cuda_mask_read,
	.write_mask = cuda_mask_write,
};
