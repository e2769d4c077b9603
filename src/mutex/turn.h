/*
 * Taking the mutex and giving it back. To take it is one compare-and-swap of the holder's word:
 * from 0, or from the ticket of a thread that has gone, which never comes back.
 */
#pragma once

#include "mutex/seat.h"

#define TURN_AFTER_DEATH 1

struct turn_wait {
	int64_t deadline_ns;
	/* If set, called ten times a second. A negative result ends the wait, and is returned. */
	int (*heed)(void *data);
	void *data;
	bool stays_in_line; /* At the deadline, until the next wait or turn_withdraw(). */
};

static inline bool turn_barge(struct seat *seat)
{
	struct mutex_shared *shared = seat->file->shared;
	uint64_t nobody = 0;

	/* Acquires what the last holder's turn_end() released. */
	if (seat->state != SEAT_IDLE || atomic_load(&shared->gate) ||
	    !atomic_compare_exchange_strong(&shared->holder, &nobody, seat->ticket))
		return false;
	seat->state = SEAT_HOLDS;
	return true;
}

/* Returns 0, TURN_AFTER_DEATH or -ETIMEDOUT. */
int turn_await(struct seat *seat, bool fifo, const struct turn_wait *wait);
void turn_withdraw(struct seat *seat);

static inline void turn_end(struct seat *seat)
{
	uint64_t ticket = seat->ticket;

	seat->state = SEAT_IDLE;
	/* More than a release: token_notify() must not look for watchers before this is seen. */
	atomic_compare_exchange_strong(&seat->file->shared->holder, &ticket, 0);
	token_notify(seat->token);
}
