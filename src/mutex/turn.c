/*
 * Each waiter sleeps on the token of the one ahead, and the first on the holder's. So whoever gets
 * the mutex is being watched already, and an unlock or a death wakes only the one whom it concerns.
 * What that misses, such as a waiter that is stopped as it is woken, shows at the next beat.
 */
#include "mutex/turn.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "mutex/waiters.h"

/* How long the first in line lets newcomers overtake it. */
#define PATIENCE_NS (MSEC / 2)
#define NAP_NS (MSEC / 20)

struct turn {
	struct seat *seat;
	struct waiter self;
	struct token_watch watch;
	int64_t insist_ns, beat_ns;
};

/* The ticket first: a garbled one could lead to a page that has no room on the disk. */
static bool has_gone(const struct seat *seat, uint64_t holder)
{
	unsigned int slot = ticket_slot(holder);

	return atomic_load(&seat->file->shared->slots[slot].ticket) != holder ||
	       !token_lives(token_of(seat->file, slot)) || slot == seat->slot;
}

/*
 * A token is left unmarked by a power cut, and by an exec from any thread but the first. The lock
 * on its slot still tells, but to ask is a system call, made only if @thorough.
 */
static int try_to_take(struct seat *seat, bool thorough)
{
	_Atomic uint64_t *word = &seat->file->shared->holder;
	uint64_t holder = atomic_load(word);

	if (holder && !has_gone(seat, holder) &&
	    (!thorough || mutex_file_is_claimed(seat->file, ticket_slot(holder))))
		return -EAGAIN;
	if (!atomic_compare_exchange_strong(word, &holder, seat->ticket))
		return -EAGAIN;
	seat->state = SEAT_HOLDS;
	return holder ? TURN_AFTER_DEATH : 0;
}

static void sleep_on_waiter(struct turn *turn, struct waiter ahead, int64_t until_ns)
{
	const struct mutex_file *file = turn->seat->file;

	if (token_watch(token_of(file, ahead.slot), &turn->watch) && waiters_include(file, ahead))
		token_sleep(&turn->watch, until_ns);
}

static void sleep_on_holder(struct turn *turn, int64_t until_ns)
{
	const struct mutex_file *file = turn->seat->file;
	uint64_t holder = atomic_load(&file->shared->holder);

	if (holder && token_watch(token_of(file, ticket_slot(holder)), &turn->watch) &&
	    atomic_load(&file->shared->holder) == holder && !has_gone(turn->seat, holder))
		token_sleep(&turn->watch, until_ns);
}

/* Not through glibc, for which it is a cancellation point. */
static void nap(int64_t ns)
{
	syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &(struct timespec){ .tv_nsec = ns }, NULL);
}

static void wait_as_first(struct turn *turn, int64_t now_ns, int64_t until_ns)
{
	bool overtaken = turn->insist_ns != NEVER;

	turn->insist_ns = earlier(turn->insist_ns, now_ns + PATIENCE_NS);
	if (now_ns >= turn->insist_ns) {
		waiters_insist(turn->seat->file, turn->self);
		sleep_on_holder(turn, until_ns);
	} else if (overtaken) {
		/* The mutex is in quick use. To watch it would cost each unlock a system call. */
		nap(earlier(NAP_NS, until_ns - now_ns));
	} else {
		sleep_on_holder(turn, earlier(until_ns, turn->insist_ns));
	}
}

static int stand_in_line(struct turn *turn, bool fifo, const struct turn_wait *wait)
{
	const struct mutex_file *file = turn->seat->file;

	for (;;) {
		int64_t now_ns = clock_now_ns();
		bool late = now_ns >= wait->deadline_ns, beat = now_ns >= turn->beat_ns;

		if (fifo)
			waiters_insist(file, turn->self);

		struct waiter ahead = waiters_check_in(file, turn->self);
		int r = ahead.place ? -EAGAIN : try_to_take(turn->seat, late || beat);

		if (r != -EAGAIN)
			return r;
		if (late)
			return -ETIMEDOUT;
		if (beat && wait->heed && (r = wait->heed(wait->data)) < 0)
			return r;
		if (beat)
			turn->beat_ns = now_ns + WAITERS_BEAT_NS;

		int64_t until_ns = earlier(wait->deadline_ns, turn->beat_ns);

		if (ahead.place)
			sleep_on_waiter(turn, ahead, until_ns);
		else
			wait_as_first(turn, now_ns, until_ns);
	}
}

int turn_await(struct seat *seat, bool fifo, const struct turn_wait *wait)
{
	/* One that is back for another slice has been patient enough. */
	if (seat->state == SEAT_IN_LINE)
		fifo = true;
	else
		seat->place = waiters_join(seat);
	seat->state = SEAT_IN_LINE;

	struct turn turn = {
		.seat = seat,
		.self = { seat->slot, seat->place },
		.insist_ns = fifo ? 0 : NEVER,
		.beat_ns = clock_after(WAITERS_BEAT_NS),
	};
	int r = stand_in_line(&turn, fifo, wait);

	/* If we have the mutex, whoever watches us has nothing to learn until we unlock. */
	if (r >= 0)
		waiters_leave(seat);
	else if (!wait->stays_in_line)
		turn_withdraw(seat);
	return r;
}

void turn_withdraw(struct seat *seat)
{
	if (seat->state != SEAT_IN_LINE)
		return;
	seat->state = SEAT_IDLE;
	waiters_leave(seat);
	token_notify(seat->token);
}
