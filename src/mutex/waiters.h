/*
 * The line of waiters: a number in each one's slot, and nothing that a death could leave half done.
 * It only advises whose turn it is. If it is wrong, two compete for the mutex, and one loses.
 */
#pragma once

#include "mutex/seat.h"

/* A waiter checks in this often. One that has not for five times as long is passed over. */
#define WAITERS_BEAT_NS (100 * MSEC)

struct waiter {
	unsigned int slot;
	uint64_t place; /* 0 for nobody. */
};

uint64_t waiters_join(const struct seat *seat); /* Returns its place. */
void waiters_leave(const struct seat *seat);

/* Says that @self still runs, and returns the nearest waiter ahead that does. */
struct waiter waiters_check_in(const struct mutex_file *file, struct waiter self);

/* Sends newcomers to the end of the line, until @self has left it. */
void waiters_insist(const struct mutex_file *file, struct waiter self);

static inline bool waiters_include(const struct mutex_file *file, struct waiter waiter)
{
	return atomic_load(&file->shared->slots[waiter.slot].place) == waiter.place;
}
