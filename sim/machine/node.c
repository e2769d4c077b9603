#include "machine/node.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/text.h"

/* The driver numbers every instance that there could be, after its two machine-wide rights. */
#define FIRST_CAP 3
#define CAPS_PER_GPU_INSTANCE 9
#define CAPS_PER_CARD (15 * CAPS_PER_GPU_INSTANCE)

struct node node_of_gpu(const struct gpu *gpu)
{
	struct node node;

	text_format(node.path, SYSROOT "/dev/%s%u",
		    gpu->model.vendor == VENDOR_NVIDIA ? "nvidia" : "dri/renderD", gpu->minor);
	return node;
}

struct node node_of_driver(enum vendor vendor)
{
	return vendor == VENDOR_NVIDIA ? (struct node){ SYSROOT "/dev/nvidiactl" }
				       : (struct node){ SYSROOT "/dev/kfd" };
}

unsigned int node_cap_minor(const struct gpu *instance, bool of_gpu_instance)
{
	return FIRST_CAP + instance->minor * CAPS_PER_CARD +
	       instance->gpu_instance * CAPS_PER_GPU_INSTANCE +
	       (of_gpu_instance ? 0 : 1 + instance->compute_instance);
}

struct node node_of_cap(unsigned int minor)
{
	struct node node;

	text_format(node.path, SYSROOT "/dev/nvidia-caps/nvidia-cap%u", minor);
	return node;
}

static bool is_there(int dir_fd, struct node node)
{
	return faccessat(dir_fd, node.path, F_OK, 0) == 0;
}

static bool has_nodes(int dir_fd, const struct gpu *gpu)
{
	return is_there(dir_fd, node_of_gpu(gpu)) &&
	       (!gpu->is_instance || (is_there(dir_fd, node_of_cap(node_cap_minor(gpu, true))) &&
				      is_there(dir_fd, node_of_cap(node_cap_minor(gpu, false)))));
}

uint64_t node_absent_gpus(int dir_fd, const struct machine *machine)
{
	uint64_t absent = 0;

	for (unsigned int index = 0; index < machine->gpu_count; index++) {
		const struct gpu *gpu = &machine->gpus[index];

		if ((gpu->model.vendor != VENDOR_NVIDIA || machine->has_nvidia_nodes) &&
		    !has_nodes(dir_fd, gpu))
			absent |= GPU_BIT(index);
	}
	return absent;
}

int node_open(int dir_fd, struct node node)
{
	return openat(dir_fd, node.path, O_RDWR | O_CLOEXEC);
}
