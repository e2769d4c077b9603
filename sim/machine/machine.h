/* The hardware of a simulated machine. It holds no pointers, because it lives in shared memory. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "base/error.h"

/* A set of GPUs is one word, with a bit for each index. */
#define GPU_MAX 64
#define GPU_BIT(index) (UINT64_C(1) << (index))
#define GPU_ID_MAX 48

enum vendor {
	VENDOR_NVIDIA,
	VENDOR_AMD,
};

struct model {
	enum vendor vendor;
	char name[32];
	unsigned int pci_device;
	unsigned int capability; /* Major * 10 + minor. CUDA takes the highest for the fastest. */
	unsigned int idle_watts, max_watts;
	uint64_t total_bytes, reserved_bytes;
	bool has_mig;
};

struct gpu {
	struct model model;
	char id[GPU_ID_MAX]; /* NVIDIA's UUID, or pci-DOMAIN:BUS:DEV.FN-p0. */
	unsigned int bus;
	unsigned int minor;  /* Of /dev/nvidiaN or /dev/dri/renderDN. */
	unsigned int kfd_id; /* KFD's gpu_id. */
	uint64_t unique_id;
};

struct machine {
	char name[16];
	char driver_version[16];
	bool has_nvidia_nodes;
	bool has_display;
	unsigned int gpu_count;
	struct gpu gpus[GPU_MAX]; /* NVIDIA's in PCI order, then AMD's in KFD order. */
};

/* Fills in the name, the GPUs and the display. */
int machine_assemble(struct machine *machine, const char *name, struct error *error);
void machine_print_catalogue(FILE *stream);

uint64_t machine_gpus_of(const struct machine *machine, enum vendor vendor);
int machine_parse_index(const struct machine *machine, const char *text, struct error *error);

/* Walks @index over the members of @gpus. */
#define gpu_set_foreach(index, gpus) \
	for (unsigned int index = 0; (index = gpu_set_next(gpus, index)) < GPU_MAX; (index)++)

static inline unsigned int gpu_set_next(uint64_t gpus, unsigned int from)
{
	while (from < GPU_MAX && !(gpus & GPU_BIT(from)))
		from++;
	return from;
}
