/* Whether a process works enough to disturb a job, judged from readings of its load. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Zeroed, it is at rest. */
struct load {
	int64_t read_ns, high_ns;
	int64_t since_ns;    /* The start of the present stretch of work, or 0. */
	uint64_t percent_ns; /* Summed over that stretch. */
};

/* Takes a reading for the time since the last. True once it averages over 10% for a second. */
bool load_add(struct load *load, int64_t now_ns, uint64_t percent);

uint64_t load_mean_percent(const struct load *load);
