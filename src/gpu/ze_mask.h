/* ZE_AFFINITY_MASK, as Intel's runtime for Level Zero and OpenCL reads it. */
#pragma once

#include "gpu/mask.h"

/* A card is kept if any of its tiles is named. The order of the entries counts for nothing. */
void ze_mask_filter(const struct snapshot *snapshot, const char *value, struct gpu_list *gpus);

void ze_mask_read(const struct snapshot *snapshot, struct mask *mask);
void ze_mask_write(const struct snapshot *snapshot, const struct gpu_list *gpus,
		   enum mask_form form, struct variables *variables);
