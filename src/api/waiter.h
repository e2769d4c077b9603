/* The wait for a lease, in slices of the caller's time. */
#pragma once

#include "api/request.h"
#include "lock/queue.h"

struct waiter;

/* @wish and @lease have to outlast it. */
int waiter_new(const struct wish *wish, struct lease *lease, struct error *error,
	       struct waiter **ret);
void waiter_free(struct waiter **waiter);

/* Returns as gpudibs_lease_wait() does, with the GPUs in @ret. */
int waiter_wait(struct waiter *waiter, int64_t deadline_ns, struct error *error,
		struct gpu_list *ret);
