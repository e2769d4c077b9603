/* AMD's two layers of masks: ROCr's, and HIP's, which counts within what ROCr lets through. */
#pragma once

#include "gpu/mask.h"

void rocr_mask_filter(const struct snapshot *snapshot, const char *value, struct gpu_list *gpus);
void hip_mask_filter(const struct snapshot *snapshot, const char *value, struct gpu_list *gpus);

void hip_mask_read(const struct snapshot *snapshot, struct mask *mask);
void hip_mask_write(const struct snapshot *snapshot, const struct gpu_list *gpus,
		    enum mask_form form, struct variables *variables);
