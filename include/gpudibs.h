/*
 * libgpudibs: a mutex for all the threads and processes of a machine, which survives any death.
 *
 * A function that can fail returns a negative errno, and writes its results only on success. The
 * library never prints, exits or installs a handler. No function is async-signal-safe, and none is
 * a cancellation point.
 */
#ifndef GPUDIBS_H
#define GPUDIBS_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

struct gpudibs_mutex;

/* Let no later comer overtake our waits. By default one may for 0.5 ms, which is much faster. */
#define GPUDIBS_MUTEX_FIFO (1U << 0)
/* The mutex of this name that all users share, and not the caller's own. */
#define GPUDIBS_MUTEX_ALL_USERS (1U << 1)

/* The mutex is acquired, and its last holder died holding it. */
#define GPUDIBS_OWNER_DIED 1

/**
 * gpudibs_mutex_open() - Open the mutex called @name, making it if need be.
 * @name: From 1 to 200 bytes, with no '/'.
 * @flags: 0, or any of GPUDIBS_MUTEX_FIFO and GPUDIBS_MUTEX_ALL_USERS.
 * @ret: Receives a handle for any number of threads, to be given to gpudibs_mutex_close().
 *
 * A name may be opened more than once. A child of fork() can use the handle, and holds nothing.
 *
 * Return: 0; -EINVAL or -ENAMETOOLONG for a bad argument; -EBADMSG if the mutex's file is damaged,
 * -EPROTONOSUPPORT if it is of another version, -EACCES if it has the wrong owner or mode; or an
 * error of the file system.
 */
int gpudibs_mutex_open(const char *name, unsigned int flags, struct gpudibs_mutex **ret);

/**
 * gpudibs_mutex_lock() - Acquire @mutex for the calling thread.
 * @timeout_ns: How long to wait; 0 tries once and a negative value waits for ever.
 *
 * A signal does not end the wait.
 *
 * Return: 0 or GPUDIBS_OWNER_DIED if it is acquired. Otherwise -ETIMEDOUT; -EDEADLK if this thread
 * holds it already; -EINVAL for NULL; or, only in a thread's first call, -EUSERS if 2,048
 * threads use the mutex, -ENOMEM, or an error of gpudibs_mutex_open().
 */
int gpudibs_mutex_lock(struct gpudibs_mutex *mutex, int64_t timeout_ns);

/**
 * gpudibs_mutex_unlock() - Release @mutex.
 *
 * Return: 0, -EPERM if the calling thread does not hold it, or -EINVAL for NULL.
 */
int gpudibs_mutex_unlock(struct gpudibs_mutex *mutex);

/**
 * gpudibs_mutex_close() - Give up a handle, or do nothing for NULL.
 *
 * No other thread may be using the handle, or hold the mutex through it. If the caller does, the
 * next holder gets GPUDIBS_OWNER_DIED.
 */
void gpudibs_mutex_close(struct gpudibs_mutex *mutex);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
