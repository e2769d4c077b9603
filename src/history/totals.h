/* The history added up by user or by GPU, within its window. No system calls. */
#pragma once

#include "history/history.h"

/* A sum over GPU time, of which some may not have been measured. */
struct tally {
	double sum, known_s, unknown_s;
};

struct total {
	uid_t uid;		     /* By user. */
	const struct entry_gpu *gpu; /* By GPU: as it was last seen, in the history. */

	size_t runs, disturbed_runs, intrusions_suffered, intrusions_caused;
	double gpu_s, waited_s, longest_wait_s;
	struct tally idle_s, energy_j;
};

struct totals {
	struct total *items;
	size_t count;
	bool incomplete; /* There were too many, or memory ran out. */
};

/* The busiest user comes first; GPUs go by index. */
struct totals totals_by_user(const struct history *history);
struct totals totals_by_gpu(const struct history *history);
void totals_clear(struct totals *totals);

/* The whole of one entry, whoever is charged for its GPUs. */
struct total total_of_entry(const struct entry *entry);

static inline bool tally_is_whole(const struct tally *tally)
{
	return tally->unknown_s == 0;
}

static inline bool tally_has_part(const struct tally *tally)
{
	return tally->known_s > 0;
}
