/* What the probes of one run share: the lease, the view of the driver, and the ways to wait. */
#pragma once

#include "gpu/sampler.h"
#include "lock/lease.h"
#include "verify/evidence.h"

struct rig {
	struct lease *lease;
	struct sampler *sampler;
	const struct snapshot *machine; /* Gives meaning to the indices. */
	enum mask_form mask_form;
	int64_t timeout_ns; /* For each step of a probe. */
	int signals_fd;	    /* It is only polled: the signal stays for the command to die of. */

	const struct runtime *runtime;
	struct gpu_set watched; /* The GPUs that this runtime could reach. */
	bool never_listed; /* The driver did not list the last probe, so we do not wait for that. */
	int64_t beat_ns;
};

/* Keeps the lease alive meanwhile. 0 once @fd is ready, -ETIMEDOUT, or -EINTR on a signal. */
int rig_wait(struct rig *rig, int fd, int64_t deadline_ns);

/* Takes a new snapshot of the watched GPUs. NULL if the driver gave none, or on a signal. */
const struct snapshot *rig_look(struct rig *rig);

bool rig_interrupted(const struct rig *rig);
