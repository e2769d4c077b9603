/* Warns, once each, when /dev/shm or the memory limit is nearly used up. */
#pragma once

#include "job/journal.h"
#include "proc/oom.h"
#include "shm/gauge.h"

struct omens {
	bool told_of_shm, told_of_memory;
	struct reading first_memory_bytes;
	int64_t memory_ns, count_ns;
};

void omens_mind_shm(struct omens *omens, const struct shm_gauge *gauge, bool private_shm,
		    struct journal *journal);

/* Returns when to call again. */
int64_t omens_mind_memory(struct omens *omens, struct oom_watch *oom, struct journal *journal);
