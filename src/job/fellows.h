/* Who a guard has beside it by right: other shares, its job's other tasks, runs in its lease. */
#pragma once

#include "lock/share.h"

/* A process that was last seen to have a right to @gpu at @seen_ns. */
struct fellow {
	struct process_ref ref;
	unsigned int gpu;
	int64_t seen_ns;
	bool unsettled; /* It may lose its right, or gain one again, with no sign on the GPU. */
};

/* Zeroed, it knows nobody. */
struct fellows {
	struct fellow *lately;
	size_t count;
	uint64_t digest; /* Of what was on the GPUs at the last look. */
	int64_t due_ns;	 /* Of the next reading of the board for the sake of the unsettled. */
};

void fellows_clear(struct fellows *fellows);

/* The share that @claim is inside, or NULL. Its fellows are those of @claim too. */
const struct claim *fellows_next_share(const struct board *board, const struct claim *claim);

/* For one of a run that has named our lease, which may end before the driver ceases to list it. */
void fellows_remember_guest(struct fellows *fellows, const struct scene *scene,
			    const struct usage *usage);

enum fellowship fellows_judge(struct fellows *fellows, const struct scene *scene,
			      const struct claim *own, const struct usage *usage);

/* Comes first for each @scene. Whether its board may be too old to tell who may use a GPU. */
bool fellows_have_news(struct fellows *fellows, const struct scene *scene,
		       const struct state *state, const struct claim *own);
