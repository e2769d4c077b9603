/*
 * CUDA_VISIBLE_DEVICES, by the rules that driver 580 was seen to follow. Every MIG instance that it
 * names counts: a process sees only the first, but all are the caller's to hand out.
 */
#pragma once

#include "gpu/mask.h"

void cuda_mask_filter(const struct snapshot *snapshot, const char *value, struct gpu_list *gpus);

void cuda_mask_read(const struct snapshot *snapshot, struct mask *mask);
void cuda_mask_write(const struct snapshot *snapshot, const struct gpu_list *gpus,
		     enum mask_form form, struct variables *variables);
