/* A mount namespace in which the device nodes of all GPUs but a job's own are absent. */
#pragma once

#include "gpu/fence_nodes.h"

/* A fence that admits @gpus. With none of those, @machine may be NULL. */
int fence_plan(struct fence *fence, const struct snapshot *machine, const struct gpu_list *gpus,
	       struct error *error);

/* The same for whichever one GPU of @machine allows it. */
int fence_plan_any(struct fence *fence, const struct snapshot *machine, struct error *error);

/* Puts this process, which must have one thread, inside. */
int fence_raise(const struct fence *fence, struct error *error);

/* Tries that in a child. */
int fence_check(const struct fence *fence, struct error *error);

/* Fails if a descriptor that a job would inherit from us leads past any fence. */
int fence_check_descriptors(const struct fence *fence, struct error *error);

/* Whether it takes no driver to see that GPUs have nodes of their own here. */
bool fence_finds_nodes(const struct fence *fence);

/* The machine as a job with @gpus sees it from inside, and its GPUs' indices there. */
void fence_view(const struct snapshot *machine, const struct gpu_list *gpus, struct snapshot *ret,
		struct gpu_list *ret_gpus);
