/* The devices that CUDA and HIP give a process, by each runtime's own reading of the masks. */
#pragma once

#include "machine/machine.h"

/* The machine's index for each of a runtime's ordinals. */
struct devices {
	unsigned int count;
	unsigned int indices[GPU_MAX];
};

/* What the environment leaves of the GPUs outside @denied: CUDA's devices, then HIP's. */
struct devices mask_visible_devices(const struct machine *machine, uint64_t denied);
