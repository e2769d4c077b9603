/* Which GPUs a runtime's devices are. */
#pragma once

#include "verify/evidence.h"

/* The GPUs that @device may be. There are several if partitions of a card look alike. */
struct gpu_set sighting_match(const struct snapshot *machine, const struct runtime_device *device);

/* Whether the devices are @mask's GPUs, in its order. */
bool sighting_is_of(const struct sighting *sighting, const struct snapshot *machine,
		    const struct gpu_list *mask);

/* Gives each device a GPU of its own, as far as that goes, and returns those. */
struct gpu_set sighting_assign(const struct sighting *sighting, const struct snapshot *machine);

/* Adds "2 devices: GPU 1, GPU 0". */
void sighting_describe(const struct sighting *sighting, const struct snapshot *machine,
		       struct text *text);
