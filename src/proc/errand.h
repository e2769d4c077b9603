/* Work that the kernel may hold up for ever, done in a thread that can be left behind. */
#pragma once

#include <stdint.h>

struct errand;

/*
 * Takes over @data, even on failure. @discard frees it if nobody takes it back. The thread blocks
 * all signals.
 */
struct errand *errand_start(void (*work)(void *data), void (*discard)(void *data), void *data);

/* Ends @errand, which may be NULL. Gives its data back if the work is done by @deadline_ns. */
void *errand_finish(struct errand *errand, int64_t deadline_ns);

/* The same, but the data is discarded in any case. */
void errand_leave(struct errand *errand, int64_t deadline_ns);
