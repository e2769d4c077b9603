/* An open mutex, and the seats that our threads have at it. gpudibs.h has the contract. */
#pragma once

#include "mutex/turn.h"

int mutex_open(const char *name, unsigned int flags, struct error *error,
	       struct gpudibs_mutex **ret);
void mutex_close(struct gpudibs_mutex **mutex);

/* Sees a failure, and returns @code. A caller that checked for itself would lose its tail call. */
typedef int mutex_fail_fn(const struct gpudibs_mutex *mutex, int code);

int mutex_lock(struct gpudibs_mutex *mutex, int64_t timeout_ns, mutex_fail_fn *fail);
int mutex_wait(struct gpudibs_mutex *mutex, int64_t timeout_ns, mutex_fail_fn *fail);
void mutex_withdraw(struct gpudibs_mutex *mutex);
int mutex_unlock(struct gpudibs_mutex *mutex, mutex_fail_fn *fail); /* Here it may be NULL. */
int mutex_abandon(struct gpudibs_mutex *mutex, mutex_fail_fn *fail);

/* Puts a failure of these into words, and returns @code. */
int mutex_explain(const struct gpudibs_mutex *mutex, int code, struct error *error);

/* As mutex_lock(), for a caller that has something to do meanwhile. */
int mutex_lock_heeding(struct gpudibs_mutex *mutex, const struct turn_wait *wait);

/*
 * Shares the calling thread's hold with the children that it forks from now on, until they exec:
 * it ends when that thread unlocks or closes, or all of them have died. Such a death takes a beat
 * to be noticed.
 */
void mutex_share_with_forks(struct gpudibs_mutex *mutex);
