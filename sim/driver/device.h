/* What the sysfs of every DRM driver has in common: a PCI device, and its nodes. */
#pragma once

#include "driver/tree.h"
#include "machine/world.h"

/* Goes to a directory in the GPU's PCI device, which its partitions share. */
void device_enter(struct tree *tree, const struct gpu *gpu, const char *below);

/* Adds the PCI device, unless it is an earlier partition's, and the GPU's own nodes. */
void device_add(struct tree *tree, const struct gpu *gpu);

static inline unsigned int device_card_minor(const struct gpu *gpu)
{
	return gpu->minor - 128;
}

/* A file that holds one reading. */
struct gauge {
	enum sensor sensor;
	const char *file;
	unsigned int factor;
};

/* A plain file cannot answer EPERM, so that of a failed sensor is missing. */
void device_show(struct tree *tree, const struct gauge *gauge, struct reading reading);

struct reading device_read(const struct world *world, const struct machine *machine,
			   unsigned int index, enum sensor sensor);
