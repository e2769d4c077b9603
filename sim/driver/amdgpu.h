/* amdgpu's sysfs: each card's files, and the KFD topology. */
#pragma once

#include "driver/device.h"
#include "machine/node.h"

#define KFD_DIR SYSROOT "/sys/devices/virtual/kfd/kfd"

void amdgpu_build(struct tree *tree, const struct machine *machine);

/* Rewrites the readings that are not what they were in @before. */
void amdgpu_update(struct tree *tree, const struct machine *machine, const struct world *before,
		   const struct world *after);
