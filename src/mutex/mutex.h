/* An open mutex, and the seats that our threads have at it. gpudibs.h has the contract. */
#pragma once

#include "mutex/turn.h"

int mutex_open(const char *name, unsigned int flags, struct error *error,
	       struct gpudibs_mutex **ret);
void mutex_close(struct gpudibs_mutex **mutex);

int mutex_lock(struct gpudibs_mutex *mutex, int64_t timeout_ns);
int mutex_unlock(struct gpudibs_mutex *mutex);

/* As mutex_lock(), for a caller that has something to do meanwhile. */
int mutex_lock_heeding(struct gpudibs_mutex *mutex, const struct turn_wait *wait);

/*
 * Shares the calling thread's hold with the children that it forks from now on, until they exec:
 * it ends when that thread unlocks or closes, or all of them have died. Such a death takes a beat
 * to be noticed.
 */
void mutex_share_with_forks(struct gpudibs_mutex *mutex);
