/* Ending what is left of a job whose supervisor has gone. */
#pragma once

#include "job/family.h"
#include "job/policy.h"

/* Returns once it has gone, or fails with EBUSY if some of it cannot be ended. */
int remnant_end(struct family *family, const struct policy *policy);
