#include "driver/amdgpu.h"

#include <inttypes.h>

#include "base/scoped.h"

#define CPU_NODES 2

static void add_card(struct tree *tree, const struct gpu *gpu)
{
	const struct model *model = &gpu->model;

	device_enter(tree, gpu, "");
	tree_write(tree, "product_name", "%s\n", model->name);
	if (gpu->unique_id)
		tree_write(tree, "unique_id", "%016" PRIx64 "\n", gpu->unique_id);
	tree_write(tree, "vbios_version", "113-D67301-063\n");
	tree_write(tree, "power_dpm_force_performance_level", "auto\n");
	tree_write(tree, "mem_info_vram_total", "%" PRIu64 "\n",
		   model->total_bytes * (model->partitions ?: 1));
	tree_write(tree, "mem_info_gtt_total", "%" PRIu64 "\n", model->gtt_bytes);
	if (model->partitions)
		tree_write(tree, "current_compute_partition", "CPX\n");

	device_enter(tree, gpu, "/hwmon/hwmon0");
	tree_write(tree, "name", "amdgpu\n");
	tree_write(tree, "temp1_label", "edge\n");
	tree_write(tree, "in0_label", "vddgfx\n"); /* rocm-smi 5.2 does not start without it. */
	tree_write(tree, "in0_input", "793\n");
}

static void add_cpu_node(struct tree *tree, unsigned int node)
{
	tree_enter(tree, KFD_DIR "/topology/nodes/%u", node);
	tree_write(tree, "gpu_id", "0\n");
	tree_write(tree, "name", "\n");
	tree_write(tree, "properties",
		   "cpu_cores_count 64\nsimd_count 0\nmem_banks_count 0\nio_links_count 0\n"
		   "simd_per_cu 0\ngfx_target_version 0\nvendor_id 0\ndevice_id 0\n"
		   "location_id 0\ndomain 0\ndrm_render_minor 0\nhive_id 0\n");
	tree_enter(tree, KFD_DIR "/topology/nodes/%u/io_links", node);
}

static void add_gpu_node(struct tree *tree, const struct gpu *gpu, unsigned int node)
{
	const struct model *model = &gpu->model;

	tree_enter(tree, KFD_DIR "/topology/nodes/%u", node);
	tree_write(tree, "gpu_id", "%u\n", gpu->kfd_id);
	tree_write(tree, "name", "ip discovery\n");
	/* A partition's number takes the place of the PCI function. */
	tree_write(tree, "properties",
		   "cpu_cores_count 0\nsimd_count 416\nmem_banks_count 1\nio_links_count 1\n"
		   "max_waves_per_simd 8\nwave_front_size 64\narray_count 8\n"
		   "simd_arrays_per_engine 1\ncu_per_simd_array 14\nsimd_per_cu 4\n"
		   "gfx_target_version %u\nvendor_id %u\ndevice_id %u\nlocation_id %u\n"
		   "domain %u\ndrm_render_minor %u\nhive_id %u\nlocal_mem_size 0\n"
		   "unique_id %" PRIu64 "\nnum_xcc 1\n",
		   model->gfx_version, model_pci_vendor(model), model->pci_device,
		   gpu->bus << 8 | gpu->device << 3 | gpu->partition, gpu->domain, gpu->minor,
		   gpu->fabric, gpu->unique_id);

	tree_enter(tree, KFD_DIR "/topology/nodes/%u/mem_banks/0", node);
	tree_write(tree, "properties", "heap_type 1\nsize_in_bytes %" PRIu64 "\nflags 0\n",
		   model->integrated ? model->gtt_bytes : model->total_bytes);

	tree_enter(tree, KFD_DIR "/topology/nodes/%u/io_links/0", node);
	tree_write(tree, "properties",
		   "type 2\nnode_from %u\nnode_to %u\nweight 20\nmin_bandwidth 312\n"
		   "max_bandwidth 32000\nflags 1\n",
		   node, gpu_numa_node(gpu));
}

void amdgpu_build(struct tree *tree, const struct machine *machine)
{
	unsigned int node = 0;

	tree_enter(tree, SYSROOT "/sys/module/amdgpu");
	tree_write(tree, "initstate", "live\n");
	tree_write(tree, "version", "6.10.5\n");
	tree_enter(tree, SYSROOT "/sys/class/kfd");
	tree_link(tree, "kfd", "../../devices/virtual/kfd/kfd");
	tree_enter(tree, KFD_DIR "/proc");
	tree_node(tree, node_of_driver(VENDOR_AMD).path);

	while (node < CPU_NODES)
		add_cpu_node(tree, node++);
	gpu_set_foreach(index, machine_gpus_of(machine, VENDOR_AMD)) {
		const struct gpu *gpu = &machine->gpus[index];

		device_add(tree, gpu);
		if (!gpu->partition)
			add_card(tree, gpu);
		add_gpu_node(tree, gpu, node++);
	}
}

/* Memory is that of all the card's partitions, with what the driver keeps for itself. */
static struct reading read_card(const struct world *world, const struct machine *machine,
				unsigned int index, enum sensor sensor)
{
	struct reading reading = device_read(world, machine, index, sensor);

	if (sensor != SENSOR_USED_BYTES || machine->gpus[index].fixed[sensor].known)
		return reading;
	reading.value += machine->gpus[index].model.reserved_bytes;
	while (++index < machine->gpu_count && machine->gpus[index].partition)
		reading.value += world_used_bytes(world, machine, index);
	return reading;
}

void amdgpu_update(struct tree *tree, const struct machine *machine, const struct world *before,
		   const struct world *after)
{
	static const struct gauge gauges[] = {
		{ SENSOR_USED_BYTES, "mem_info_vram_used", 1 },
		{ SENSOR_GTT_USED_BYTES, "mem_info_gtt_used", 1 },
		{ SENSOR_UTIL_PERCENT, "gpu_busy_percent", 1 },
		{ SENSOR_POWER_MW, "hwmon/hwmon0/power1_average", 1000 },
		{ SENSOR_POWER_LIMIT_MW, "hwmon/hwmon0/power1_cap", 1000 },
		{ SENSOR_TEMPERATURE_C, "hwmon/hwmon0/temp1_input", 1000 },
		{ SENSOR_CORE_MHZ, "hwmon/hwmon0/freq1_input", 1000000 },
		{ SENSOR_MEMORY_MHZ, "hwmon/hwmon0/freq2_input", 1000000 },
	};

	gpu_set_foreach(index, machine_gpus_of(machine, VENDOR_AMD)) {
		for (size_t i = 0; !machine->gpus[index].partition && i < ARRAY_SIZE(gauges); i++) {
			struct reading was = read_card(before, machine, index, gauges[i].sensor);
			struct reading is = read_card(after, machine, index, gauges[i].sensor);

			if (before->metered_ns && was.known == is.known && was.value == is.value)
				continue;
			device_enter(tree, &machine->gpus[index], "");
			device_show(tree, &gauges[i], is);
		}
	}
}
