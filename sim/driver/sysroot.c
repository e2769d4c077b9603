#include "driver/sysroot.h"

#include <errno.h>
#include <inttypes.h>

#include "base/text.h"
#include "driver/tree.h"

/* Relative to /sys. */
#define PCI_DIR "devices/pci0000:00/0000:%02x:00.0"
#define AMD_PCI_VENDOR 0x1002
#define CPU_NODES 2

static void enter_device(struct tree *tree, const struct gpu *gpu, const char *below)
{
	tree_enter(tree, SYSROOT "/sys/" PCI_DIR "%s", gpu->bus, below);
}

static void add_pci_device(struct tree *tree, const struct gpu *gpu)
{
	const struct model *model = &gpu->model;
	char address[16];

	text_format(address, "0000:%02x:00.0", gpu->bus);
	enter_device(tree, gpu, "");
	tree_write(tree, "vendor", "0x%04x\n", AMD_PCI_VENDOR);
	tree_write(tree, "device", "0x%04x\n", model->pci_device);
	tree_write(tree, "subsystem_vendor", "0x%04x\n", AMD_PCI_VENDOR);
	tree_write(tree, "subsystem_device", "0x0c34\n");
	tree_write(tree, "revision", "0x02\n");
	tree_write(tree, "class", "0x038000\n");
	tree_write(tree, "numa_node", "%u\n", gpu->bus >> 7);
	tree_write(tree, "uevent", "DRIVER=amdgpu\nPCI_ID=%04X:%04X\nPCI_SLOT_NAME=%s\n",
		   AMD_PCI_VENDOR, model->pci_device, address);
	tree_write(tree, "product_name", "%s\n", model->name);
	tree_write(tree, "unique_id", "%016" PRIx64 "\n", gpu->unique_id);
	tree_write(tree, "vbios_version", "113-D67301-063\n");
	tree_write(tree, "power_dpm_force_performance_level", "auto\n");
	tree_write(tree, "mem_info_vram_total", "%" PRIu64 "\n", model->total_bytes);
	tree_write(tree, "mem_info_vram_used", "%" PRIu64 "\n", model->reserved_bytes);
	tree_write(tree, "gpu_busy_percent", "0\n");
	tree_link(tree, "driver", "../../../bus/pci/drivers/amdgpu");

	enter_device(tree, gpu, "/hwmon/hwmon0");
	tree_write(tree, "name", "amdgpu\n");
	tree_write(tree, "temp1_label", "edge\n");
	tree_write(tree, "temp1_input", "35000\n");
	tree_write(tree, "in0_label", "vddgfx\n"); /* rocm-smi 5.2 does not start without it. */
	tree_write(tree, "in0_input", "793\n");
	tree_write(tree, "power1_average", "%u000000\n", model->idle_watts);
	tree_write(tree, "power1_cap", "%u000000\n", model->max_watts);

	tree_enter(tree, SYSROOT "/sys/bus/pci/devices");
	tree_link(tree, address, "../../../" PCI_DIR, gpu->bus);
	tree_enter(tree, SYSROOT "/sys/bus/pci/drivers/amdgpu");
	tree_link(tree, address, "../../../../" PCI_DIR, gpu->bus);
}

static void add_drm_minor(struct tree *tree, const struct gpu *gpu, const char *kind,
			  unsigned int minor)
{
	char name[16];

	text_format(name, "%s%u", kind, minor);
	tree_enter(tree, SYSROOT "/sys/" PCI_DIR "/drm/%s", gpu->bus, name);
	tree_write(tree, "dev", "226:%u\n", minor);
	tree_link(tree, "device", "../../../0000:%02x:00.0", gpu->bus);
	tree_enter(tree, SYSROOT "/sys/class/drm");
	tree_link(tree, name, "../../" PCI_DIR "/drm/%s", gpu->bus, name);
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
	tree_enter(tree, KFD_DIR "/topology/nodes/%u", node);
	tree_write(tree, "gpu_id", "%u\n", gpu->kfd_id);
	tree_write(tree, "name", "aldebaran\n");
	tree_write(tree, "properties",
		   "cpu_cores_count 0\nsimd_count 416\nmem_banks_count 1\nio_links_count 1\n"
		   "max_waves_per_simd 8\nwave_front_size 64\narray_count 8\n"
		   "simd_arrays_per_engine 1\ncu_per_simd_array 14\nsimd_per_cu 4\n"
		   "gfx_target_version 90010\nvendor_id %u\ndevice_id %u\nlocation_id %u\n"
		   "domain 0\ndrm_render_minor %u\nhive_id 0\nlocal_mem_size 0\n"
		   "unique_id %" PRIu64 "\nnum_xcc 1\n",
		   AMD_PCI_VENDOR, gpu->model.pci_device, gpu->bus << 8, gpu->minor,
		   gpu->unique_id);

	tree_enter(tree, KFD_DIR "/topology/nodes/%u/mem_banks/0", node);
	tree_write(tree, "properties", "heap_type 1\nsize_in_bytes %" PRIu64 "\nflags 0\n",
		   gpu->model.total_bytes);

	tree_enter(tree, KFD_DIR "/topology/nodes/%u/io_links/0", node);
	tree_write(tree, "properties",
		   "type 2\nnode_from %u\nnode_to %u\nweight 20\nmin_bandwidth 312\n"
		   "max_bandwidth 32000\nflags 1\n",
		   node, gpu->bus >> 7);
}

static void add_amd(struct tree *tree, const struct machine *machine, uint64_t gpus)
{
	unsigned int rank = 0;

	tree_enter(tree, SYSROOT "/sys/module/amdgpu");
	tree_write(tree, "initstate", "live\n");
	tree_write(tree, "version", "6.10.5\n");
	tree_enter(tree, SYSROOT "/sys/class/kfd");
	tree_link(tree, "kfd", "../../devices/virtual/kfd/kfd");
	tree_enter(tree, KFD_DIR "/proc");
	tree_enter(tree, SYSROOT "/dev/dri");
	tree_node(tree, node_of_driver(VENDOR_AMD).path);

	for (unsigned int node = 0; node < CPU_NODES; node++)
		add_cpu_node(tree, node);
	gpu_set_foreach(index, gpus) {
		const struct gpu *gpu = &machine->gpus[index];

		add_pci_device(tree, gpu);
		add_drm_minor(tree, gpu, "card", rank);
		add_drm_minor(tree, gpu, "renderD", gpu->minor);
		add_gpu_node(tree, gpu, CPU_NODES + rank++);
		tree_node(tree, node_of_gpu(gpu).path);
	}
}

int sysroot_build(int dir_fd, const struct machine *machine)
{
	uint64_t nvidia = machine_gpus_of(machine, VENDOR_NVIDIA);
	uint64_t amd = machine_gpus_of(machine, VENDOR_AMD);
	struct tree tree = { .dir_fd = dir_fd };

	tree_enter(&tree, SYSROOT "/sys/class");
	tree_enter(&tree, SYSROOT "/dev");
	if (nvidia && machine->has_nvidia_nodes) {
		tree_node(&tree, node_of_driver(VENDOR_NVIDIA).path);
		gpu_set_foreach(index, nvidia)
			tree_node(&tree, node_of_gpu(&machine->gpus[index]).path);
	}
	if (amd)
		add_amd(&tree, machine, amd);
	return tree.result;
}

/* A plain file cannot answer EPERM, so a denied GPU lacks its node, as in a container. */
static void set_denied(struct tree *tree, const struct gpu *gpu, bool denied)
{
	if (denied)
		tree_remove(tree->dir_fd, node_of_gpu(gpu).path);
	else
		tree_node(tree, node_of_gpu(gpu).path);
}

int sysroot_update(int dir_fd, const struct machine *machine, const struct world *before,
		   const struct world *after)
{
	uint64_t amd = machine_gpus_of(machine, VENDOR_AMD);
	struct tree tree = { .dir_fd = dir_fd };

	gpu_set_foreach(index, amd) {
		const struct gpu *gpu = &machine->gpus[index];
		uint64_t used_bytes = world_used_bytes(after, machine, index);
		unsigned int percent = world_util_percent(after, index);

		text_format(tree.prefix, SYSROOT "/sys/" PCI_DIR, gpu->bus);
		if (used_bytes != world_used_bytes(before, machine, index))
			tree_replace(&tree, "mem_info_vram_used", "%" PRIu64 "\n",
				     gpu->model.reserved_bytes + used_bytes);
		if (percent != world_util_percent(before, index)) {
			tree_replace(&tree, "gpu_busy_percent", "%u\n", percent);
			tree_replace(&tree, "hwmon/hwmon0/power1_average", "%u000\n",
				     world_power_mw(after, machine, index));
		}
		if ((before->faults.denied ^ after->faults.denied) & GPU_BIT(index))
			set_denied(&tree, gpu, after->faults.denied & GPU_BIT(index));
	}
	return tree.result;
}
