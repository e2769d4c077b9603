/* Runs probes, and gathers what the driver says of them. It judges nothing. */
#pragma once

#include "verify/rig.h"

/* @mask is NULL or empty. It needs no lease, since it makes no context. */
void trial_survey(struct rig *rig, const struct gpu_list *mask, struct sighting *ret);

/* These two need the lease of @mask, and use the devices only if they are its GPUs. */
void trial_run(struct rig *rig, const struct gpu_list *mask, struct evidence *ret);
void trial_try_edge(struct rig *rig, const struct gpu_list *mask, enum edge_case edge,
		    struct edge_answer *ret);
