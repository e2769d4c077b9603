/* Turns evidence into checks. Nothing here makes a system call. */
#pragma once

#include "base/check.h"
#include "verify/evidence.h"

#define UNCONFINED_REMEDY "a mask does not confine this runtime: use gpudibs run --fence"

struct court {
	const struct runtime *runtime;
	const struct snapshot *machine;
	struct checks *checks;
};

/* What the runtime shows with no mask. Returns whether it works well enough to try masks. */
bool judge_survey(const struct court *court, unsigned int vendor, const struct sighting *sighting);

/* What it shows with every GPU masked, given that it shows some with no mask. */
void judge_empty_mask(const struct court *court, const struct sighting *sighting);

/* Returns whether this mask is proven to confine. */
bool judge_trial(const struct court *court, const struct evidence *evidence);

void judge_edge(const struct court *court, enum edge_case edge, const struct edge_answer *answer);

/* Whether more probes would only hang as well, or lose more memory. */
bool judge_is_harmful(const struct evidence *evidence);

/* A crash or a hang is a failure. What was refused, or not tried, proves nothing either way. */
static inline enum check_result judge_mishap(const struct mishap *mishap)
{
	return mishap->kind >= MISHAP_CRASHED ? CHECK_FAIL : CHECK_SKIP;
}
