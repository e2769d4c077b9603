/* Waiting in the queue, and telling the user how it is going. */
#pragma once

#include "cli/options.h"
#include "job/run.h"

/*
 * Returns 0 with the GPUs in the record, of which there are none if an inherited mask hides them
 * all; or, having said why, the exit status or the negated signal to die of.
 */
int wait_for_gpus(struct run *run, const struct options *options);
