/* Which GPUs to test. */
#pragma once

#include "base/error.h"
#include "lock/claim.h"

/*
 * Those that @ids names, in its order; or with NULL, all that we may have, which inside the lease
 * @outer or a Slurm job is not all. Fails if @ids names one that we may not.
 */
int scope_choose(const struct snapshot *machine, const char *ids, const struct claim *outer,
		 struct error *error, struct gpu_list *ret);
