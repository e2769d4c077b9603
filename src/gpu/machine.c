#include "gpu/machine.h"

#include "base/clock.h"
#include "base/scoped.h"

struct slot {
	unsigned int device;
	bool described, denied;
	struct gpu gpu;
};

struct machine {
	struct machine_progress *progress;
	void *backends[VENDOR_COUNT];
	unsigned int slot_count;
	struct slot slots[GPU_MAX];
};

static int no_gpu(struct error *error, const char *reasons)
{
	return error_set(
		error, -ENODEV,
		"no GPU found (%s). To run a job here anyway, use gpudibs run --no-lease; to "
		"try gpudibs on simulated GPUs, use gpudibs-sim",
		reasons);
}

int machine_open(struct machine_progress *progress, struct error *error, struct machine **ret)
{
	scoped_free struct machine *machine = calloc(1, sizeof(*machine));
	char buffer[sizeof(error->text)];
	struct text reasons = TEXT(buffer);

	if (!machine)
		return error_set(error, -ENOMEM, "out of memory");
	machine->progress = progress;

	for (unsigned int vendor = 0; vendor < VENDOR_COUNT; vendor++) {
		int count = backends[vendor]->open(error, &machine->backends[vendor]);

		if (count == -ENODEV) {
			text_separate(&reasons, "; ");
			text_add(&reasons, "%s: %s", backends[vendor]->name, error->text);
			continue;
		}
		/* To go on without a broken driver's GPUs would renumber all the rest. */
		if (count < 0)
			return count;
		if ((unsigned int)count > GPU_MAX - machine->slot_count)
			return error_set(error, -E2BIG, "gpudibs handles at most %u GPUs", GPU_MAX);

		for (unsigned int device = 0; device < (unsigned int)count; device++)
			machine->slots[machine->slot_count++] =
				(struct slot){ .device = device, .gpu.is.vendor = vendor };
	}
	if (!machine->slot_count)
		return no_gpu(error, buffer);

	*ret = take_ptr(&machine);
	return 0;
}

static void enter(struct machine *machine, unsigned int slot)
{
	machine->progress->since_ns = clock_now_ns();
	machine->progress->slot = slot;
}

static void describe(struct machine *machine, struct slot *slot)
{
	unsigned int vendor = slot->gpu.is.vendor;

	slot->gpu.fault[0] = '\0';

	int r = backends[vendor]->describe(machine->backends[vendor], slot->device, &slot->gpu);

	slot->denied = r == -EPERM;
	slot->described = r == 0 || slot->denied;
}

static void sample_slot(struct machine *machine, unsigned int number,
			const struct sample_request *request, struct snapshot *snapshot)
{
	struct slot *slot = &machine->slots[number];
	unsigned int vendor = slot->gpu.is.vendor;
	bool avoided = gpu_set_has(request->avoided_slots, number);
	bool wanted = gpu_set_has(request->gpus, snapshot->gpu_count);
	bool detailed = gpu_set_has(request->detailed, snapshot->gpu_count);

	enter(machine, number);
	if (!slot->described && !avoided && (wanted || !*slot->gpu.fault))
		describe(machine, slot);
	if (slot->denied)
		return;

	struct gpu *gpu = &snapshot->gpus[snapshot->gpu_count++];

	*gpu = slot->gpu;
	gpu->sampled = wanted;
	if (avoided)
		text_set(gpu->fault, "the driver hangs or crashes when asked about it");
	if (gpu_answered(gpu))
		backends[vendor]->sample(machine->backends[vendor], slot->device,
					 detailed ? request->details : 0, snapshot);
}

int machine_sample(struct machine *machine, const struct sample_request *request,
		   struct error *error, struct snapshot *snapshot)
{
	snapshot->gpu_count = snapshot->usage_count = snapshot->incident_count = 0;
	snapshot->loads_pending = false;
	for (unsigned int vendor = 0; vendor < VENDOR_COUNT; vendor++)
		if (machine->backends[vendor] && backends[vendor]->begin)
			backends[vendor]->begin(machine->backends[vendor], request->details);
	for (unsigned int number = 0; number < machine->slot_count; number++)
		sample_slot(machine, number, request, snapshot);
	enter(machine, SLOT_NONE);

	snapshot->taken_ns = clock_now_ns();
	return snapshot->gpu_count ? 0 : no_gpu(error, "this user or container may open none");
}
