/* The sysfs of i915 and xe, which in mainline kernels says nothing of memory or of load. */
#pragma once

#include "driver/device.h"

void intel_build(struct tree *tree, const struct machine *machine);
void intel_update(struct tree *tree, const struct machine *machine, const struct world *world);

/* Brings only the energy counters up to the present. */
void intel_tick(struct tree *tree, const struct machine *machine, const struct world *world);
