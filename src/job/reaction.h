/* What the policy does about the visits that the guard has reported, deaths and the time limit. */
#pragma once

#include "job/ending.h"
#include "job/guard.h"
#include "job/overtime.h"

/* Answers each new visit once, and presses on with evictions. */
void react_to_visits(struct guard *guard, const struct scene *scene, const struct policy *policy,
		     struct ending *ending);

/* Stops the job, if the policy says so, now that a worker has died. */
void react_to_death(const struct policy *policy, struct ending *ending);

/* Returns when to call again. */
int64_t react_to_time(const struct policy *policy, struct ending *ending,
		      struct overtime *overtime);
