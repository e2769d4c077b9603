#include "machine/node.h"

#include <fcntl.h>

#include "base/text.h"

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

int node_open(int dir_fd, struct node node)
{
	return openat(dir_fd, node.path, O_RDWR | O_CLOEXEC);
}
