/* Showing what a job was doing when its time ran out, without holding up the guard. */
#pragma once

#include "job/family.h"
#include "proc/errand.h"

struct overtime {
	bool begun;
	struct errand *inspection;
};

/* Starts to inspect the job shortly before @deadline_ns. Returns when to call again. */
int64_t overtime_prepare(struct overtime *overtime, const struct family *family, int64_t timeout_ns,
			 int64_t deadline_ns);

/* Says what was found, or that it is not ready. */
void overtime_tell(struct overtime *overtime, const struct family *family);

void overtime_clear(struct overtime *overtime);
