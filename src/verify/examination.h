/* All the checks of verify, in their order. */
#pragma once

#include "base/check.h"
#include "verify/rig.h"

struct examination {
	struct rig rig;
	struct checks checks;
	/* Queues for exactly @gpus. Returns 0 once they are in the lease. */
	int (*acquire)(void *context, const struct gpu_list *gpus);
	void *context;

	struct gpu_set proven; /* Every mask that was made of these confined the probe. */
};

/* Tests @gpus, vendor by vendor. It ends early on a signal. */
void examine_gpus(struct examination *examination, const struct gpu_list *gpus);

/* For a machine on which we see no GPU: says what each runtime makes of it. */
void examine_runtimes(struct examination *examination);
