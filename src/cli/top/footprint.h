/* What the processes on the GPUs take of the host, and their command lines. */
#pragma once

#include "gpu/census.h"

struct footprint {
	struct process process;
	char command[512]; /* Empty if it could not be read. */
	struct reading cpu_percent, rss_bytes;
	uint64_t cpu_ticks;
	int64_t at_ns;
};

struct footprints {
	struct footprint *items; /* By pid. */
	size_t count;
};

/* Out of memory, some are unknown. */
void footprints_update(struct footprints *footprints, const struct census *census);
void footprints_clear(struct footprints *footprints);

/* Never NULL. Valid until the next update. */
const struct footprint *footprints_find(const struct footprints *footprints,
					struct process_ref ref);
