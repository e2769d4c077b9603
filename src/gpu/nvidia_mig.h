/* The MIG instances of one card. Root can destroy an idle one, or make another, at any time. */
#pragma once

#include "gpu/nvml_library.h"
#include "gpu/snapshot.h"

/* No card so far has more than seven. */
#define MIG_INSTANCE_MAX 16U

struct mig_instance {
	struct nvml_device *handle;
	char uuid[NVML_TEXT_MAX + 1];
	unsigned int gpu_instance, compute_instance;
};

struct mig_layout {
	unsigned int count;
	struct mig_instance instances[MIG_INSTANCE_MAX];
};

/* Returns an nvml_result. After a failure @layout has those instances that did answer. */
int mig_scan(struct nvml_library *nvml, struct nvml_device *card, struct mig_layout *layout);

/* Scans again if it has to. NVML_NOT_FOUND: there is no such instance any more. */
int mig_find(struct nvml_library *nvml, struct nvml_device *card, struct mig_layout *layout,
	     const char *uuid, const struct mig_instance **ret);

/* Turns the identity of the card into that of its instance. */
void mig_describe(struct nvml_library *nvml, const struct mig_instance *instance,
		  struct gpu_identity *gpu);
