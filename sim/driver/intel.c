#include "driver/intel.h"

#include "base/scoped.h"
#include "base/text.h"

void intel_build(struct tree *tree, const struct machine *machine)
{
	gpu_set_foreach(index, machine_gpus_of(machine, VENDOR_INTEL))
		device_add(tree, &machine->gpus[index]);
}

/* A processor's graphics have no hwmon directory. */
static void show_hwmon(struct tree *tree, const struct machine *machine, const struct world *world,
		       unsigned int index, const struct gauge *gauge)
{
	if (machine->gpus[index].model.integrated)
		return;
	device_enter(tree, &machine->gpus[index], "/hwmon/hwmon1");
	device_show(tree, gauge, device_read(world, machine, index, gauge->sensor));
}

static void show_clock(struct tree *tree, const struct gpu *gpu, struct reading mhz)
{
	bool xe = gpu->model.is_xe;
	char primary[32];

	text_format(primary, "/drm/card%u", device_card_minor(gpu));
	device_enter(tree, gpu, xe ? "/tile0/gt0/freq0" : primary);
	device_show(tree, &(struct gauge){ .file = xe ? "act_freq" : "gt_act_freq_mhz", 1 }, mhz);
}

static void show_throttles(struct tree *tree, const struct gpu *gpu, struct reading throttles)
{
	static const struct {
		const char *name;
		unsigned int bits;
	} reasons[] = {
		{ "pl1", 1U << THROTTLE_POWER },
		{ "pl2", 0 },
		{ "pl4", 0 },
		{ "thermal", 1U << THROTTLE_THERMAL },
		{ "prochot", 1U << THROTTLE_HARDWARE },
	};
	bool xe = gpu->model.is_xe;
	char name[64];

	text_format(name, "/drm/card%u/gt/gt0", device_card_minor(gpu));
	device_enter(tree, gpu, xe ? "/tile0/gt0/freq0/throttle" : name);
	for (size_t i = 0; i < ARRAY_SIZE(reasons); i++) {
		struct reading active = { throttles.known, !!(throttles.value & reasons[i].bits) };

		text_format(name, "%sreason_%s", xe ? "" : "throttle_", reasons[i].name);
		device_show(tree, &(struct gauge){ .file = name, 1 }, active);
	}
}

void intel_update(struct tree *tree, const struct machine *machine, const struct world *world)
{
	gpu_set_foreach(index, machine_gpus_of(machine, VENDOR_INTEL)) {
		const struct gpu *gpu = &machine->gpus[index];
		const char *temperature = gpu->model.is_xe ? "temp2_input" : "temp1_input";

		show_hwmon(tree, machine, world, index,
			   &(struct gauge){ SENSOR_POWER_LIMIT_MW, "power1_max", 1000 });
		show_hwmon(tree, machine, world, index,
			   &(struct gauge){ SENSOR_TEMPERATURE_C, temperature, 1000 });
		show_clock(tree, gpu, device_read(world, machine, index, SENSOR_CORE_MHZ));
		show_throttles(tree, gpu, device_read(world, machine, index, SENSOR_THROTTLES));
	}
	intel_tick(tree, machine, world);
}

void intel_tick(struct tree *tree, const struct machine *machine, const struct world *world)
{
	static const struct gauge energy = { SENSOR_ENERGY_MJ, "energy1_input", 1000 };

	gpu_set_foreach(index, machine_gpus_of(machine, VENDOR_INTEL))
		show_hwmon(tree, machine, world, index, &energy);
}
