#include "driver/sysroot.h"

#include <unistd.h>

#include "base/text.h"
#include "driver/amdgpu.h"
#include "driver/intel.h"

/* The driver's table lists every instance that there could be; this one, those that there are. */
static void add_caps(struct tree *tree, const struct machine *machine)
{
	char buffer[TREE_FILE_MAX];
	struct text table = TEXT(buffer);

	text_add(&table, "config 1\nmonitor 2\n");
	tree_enter(tree, SYSROOT "/dev/nvidia-caps");
	tree_node(tree, node_of_cap(1).path);
	tree_node(tree, node_of_cap(2).path);
	for (unsigned int index = 0; index < machine->gpu_count; index++) {
		const struct gpu *gpu = &machine->gpus[index];
		unsigned int outer = node_cap_minor(gpu, true), inner = node_cap_minor(gpu, false);

		if (!gpu->is_instance)
			continue;
		text_add(&table, "gpu%u/gi%u/access %u\ngpu%u/gi%u/ci%u/access %u\n", gpu->minor,
			 gpu->gpu_instance, outer, gpu->minor, gpu->gpu_instance,
			 gpu->compute_instance, inner);
		/* Compute instances share that of their GPU instance. */
		if (faccessat(tree->dir_fd, node_of_cap(outer).path, F_OK, 0) < 0)
			tree_node(tree, node_of_cap(outer).path);
		tree_node(tree, node_of_cap(inner).path);
	}
	tree_enter(tree, SYSROOT "/proc/driver/nvidia-caps");
	tree_write(tree, "mig-minors", "%s", buffer);
}

int sysroot_build(int dir_fd, const struct machine *machine)
{
	uint64_t nvidia = machine_gpus_of(machine, VENDOR_NVIDIA);
	struct tree tree = { .dir_fd = dir_fd };

	/* With it, gpudibs looks for its configuration here, and not on the real machine. */
	tree_enter(&tree, SYSROOT "/etc");
	tree_enter(&tree, SYSROOT "/sys/class");
	tree_enter(&tree, SYSROOT "/dev");
	if (nvidia && machine->has_nvidia_nodes) {
		tree_node(&tree, node_of_driver(VENDOR_NVIDIA).path);
		tree_node(&tree, SYSROOT "/dev/nvidia-uvm");
		gpu_set_foreach(index, nvidia)
			tree_node(&tree, node_of_gpu(&machine->gpus[index]).path);
		add_caps(&tree, machine);
	}
	gpu_set_foreach(index, nvidia) {
		const struct gpu *gpu = &machine->gpus[index];

		tree_enter(&tree, SYSROOT "/sys/bus/pci/devices/%s", gpu_address(gpu).text);
		tree_write(&tree, "class", "0x030200\n");
		tree_write(&tree, "numa_node", "%u\n", gpu_numa_node(gpu));
	}
	if (machine_gpus_of(machine, VENDOR_AMD))
		amdgpu_build(&tree, machine);
	intel_build(&tree, machine);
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
	uint64_t changed = before->faults.denied ^ after->faults.denied;
	struct tree tree = { .dir_fd = dir_fd };

	amdgpu_update(&tree, machine, before, after);
	intel_update(&tree, machine, after);
	gpu_set_foreach(index, changed & machine_drm_gpus(machine))
		set_denied(&tree, &machine->gpus[index], after->faults.denied & GPU_BIT(index));
	return tree.result;
}
