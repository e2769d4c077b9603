/* The devices that the compute runtimes give a process, by each one's own reading of the masks. */
#pragma once

#include "machine/fault.h"

/* The machine's index for each of a runtime's ordinals. */
struct devices {
	unsigned int count;
	unsigned int indices[GPU_MAX];
};

/* What the environment leaves of the GPUs outside @denied: CUDA's, HIP's, Level Zero's. */
struct devices mask_visible_devices(const struct machine *machine, uint64_t denied);

/* CUDA's or HIP's alone, as a runtime with @faults sees them. */
struct devices mask_runtime_devices(const struct machine *machine, enum vendor vendor,
				    uint64_t denied, const struct runtime_faults *faults);
