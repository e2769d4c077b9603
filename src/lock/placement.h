/* Which of several free GPUs work best together. No system calls. */
#pragma once

#include "gpu/snapshot.h"

/* Whether the links between @candidates have any bearing on the choice of @count of them. */
static inline bool placement_needs_links(struct gpu_set candidates, unsigned int count)
{
	return count > 1 && gpu_set_count(candidates) > count;
}

/*
 * The @count of @candidates with the most pairs that are identical; among those, with the most that
 * are linked, then parts of one card, then on one NUMA node; and among those, the highest. With no
 * @machine all are alike.
 */
struct gpu_set placement_choose(const struct snapshot *machine, struct gpu_set candidates,
				unsigned int count);
