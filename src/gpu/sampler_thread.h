/* The sampler as a thread, for the library, which may not fork its host. It dies with a crash. */
#pragma once

#include "gpu/exchange.h"

struct sampler_thread;

/* Answers questions on @socket_fd, which it takes over, until the other end is shut down. */
int sampler_thread_start(const struct snapshot *latest, int socket_fd, struct sampler_thread **ret);

struct exchange *sampler_thread_exchange(struct sampler_thread *thread);

/* Waits until @deadline_ns for it to end, and then leaves it to clean up after itself. */
void sampler_thread_leave(struct sampler_thread **thread, bool hung, int64_t deadline_ns);

/* How many that were left as hung are still there, in the whole process. */
unsigned int sampler_threads_hung(void);
