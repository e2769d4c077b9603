/* Exclusion itself: one flock for each GPU, on an empty file that is never unlinked. */
#pragma once

#include "lock/state.h"

/* Returns the descriptor that holds the lock, or -EBUSY. Never waits. */
int slot_lock(const struct state *state, const char *gpu_id, bool shared);

bool slot_exists(const struct state *state, const char *gpu_id);

/* Whether @fd is still the file that others would lock. */
bool slot_intact(const struct state *state, const char *gpu_id, int fd);

/* Frees the GPU even though a fork of ours has the descriptor too. */
void slot_unlock(int *fd);
