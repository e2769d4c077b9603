/* Waiting in the queue, and telling the user how it is going. */
#pragma once

#include "cli/options.h"
#include "job/run.h"

/*
 * Returns 0 with the GPUs in the record, of which there are none if an inherited mask hides them
 * all; or, having said why, the exit status or the negated signal to die of.
 */
int wait_for_gpus(struct run *run, const struct options *options);

/* The same for a caller that starts no job. It needs no record: the GPUs are in the lease. */
int wait_for_request(struct run *run, const struct request *request, int64_t wait_ns);
