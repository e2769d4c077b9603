/* The options by which `docker run` and its like give a container some GPUs and no others. */
#pragma once

#include "gpu/mask.h"
#include "proc/engine.h"

#define DOCKER_VARIABLE "GPUDIBS_DOCKER_ARGS"
/* An id each for the device and for up to four masks, and a path. */
#define DOCKER_ARGS_MAX (5 * MASK_TEXT_MAX + PATH_MAX)

/*
 * Adds the options, none of which has white space in it. With no @gpus, @machine may be NULL.
 * @engine is NULL for the one that engine_choose() would.
 */
int docker_add_gpus(struct text *text, const struct snapshot *machine, const struct gpu_list *gpus,
		    enum mask_form form, const struct engine *engine);
