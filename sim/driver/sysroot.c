#include "driver/sysroot.h"

#include "driver/amdgpu.h"
#include "driver/intel.h"

int sysroot_build(int dir_fd, const struct machine *machine)
{
	uint64_t nvidia = machine_gpus_of(machine, VENDOR_NVIDIA);
	struct tree tree = { .dir_fd = dir_fd };

	tree_enter(&tree, SYSROOT "/sys/class");
	tree_enter(&tree, SYSROOT "/dev");
	if (nvidia && machine->has_nvidia_nodes) {
		tree_node(&tree, node_of_driver(VENDOR_NVIDIA).path);
		gpu_set_foreach(index, nvidia)
			tree_node(&tree, node_of_gpu(&machine->gpus[index]).path);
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
