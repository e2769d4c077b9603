/* The claims that a waiter sleeps on: for each GPU, that of whoever is next ahead of it. */
#pragma once

#include <poll.h>

#include "lock/board.h"

struct vigil {
	struct pollfd fds[GPU_MAX];
	size_t count;
	bool waiters_only; /* No GPU can come to us but through an earlier waiter. */
};

/* Returns false if one of those that we would sleep on has changed already. */
bool vigil_begin(struct vigil *vigil, const struct state *state, const struct board *board,
		 const struct claim *own, struct gpu_set gpus);
void vigil_end(struct vigil *vigil);

/* Whether a waiter that we rely on for news has stopped taking its turns. */
bool vigil_is_in_vain(const struct vigil *vigil);
