/* Sweeps up the segments of a job that has ended, into events and a few lines. */
#pragma once

#include "job/journal.h"
#include "shm/segments.h"

/* @survivors: some of the job runs on. Returns whether `gpudibs clean` could do more later. */
bool litter_sweep(const struct segments *segments, const struct policy *policy, bool survivors,
		  struct journal *journal);
