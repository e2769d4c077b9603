#include "mutex/waiters.h"

#include "base/clock.h"

#define STALE_NS (5 * WAITERS_BEAT_NS)

static unsigned int slots_used(const struct mutex_shared *shared)
{
	uint32_t used = atomic_load(&shared->slots_used);

	return used < MUTEX_SLOTS ? used : MUTEX_SLOTS;
}

/* By the wall clock, which no time namespace shifts. If it is set, a few lose a turn. */
static bool is_running(const struct mutex_file *file, unsigned int slot, int64_t wall_ns)
{
	int64_t seen_ns = atomic_load(&file->shared->slots[slot].seen_wall_ns);

	return seen_ns > wall_ns - STALE_NS && seen_ns < wall_ns + STALE_NS &&
	       token_lives(token_of(file, slot));
}

uint64_t waiters_join(const struct seat *seat)
{
	struct mutex_shared *shared = seat->file->shared;
	struct mutex_slot *slot = &shared->slots[seat->slot];
	uint64_t place = atomic_fetch_add(&shared->serial, 1) + 1;

	/* Relaxed: read only by those who have loaded the place, whose store releases them. */
	atomic_store_explicit(&slot->insists, false, memory_order_relaxed);
	atomic_store_explicit(&slot->seen_wall_ns, clock_wall_ns(), memory_order_relaxed);
	atomic_store(&slot->place, place);
	return place;
}

struct waiter waiters_check_in(const struct mutex_file *file, struct waiter self)
{
	struct mutex_shared *shared = file->shared;
	struct waiter ahead = { 0 };
	int64_t wall_ns = clock_wall_ns();

	atomic_store(&shared->slots[self.slot].seen_wall_ns, wall_ns);
	/* Downwards, since later places tend to have higher slots, and few then need a look. */
	for (unsigned int slot = slots_used(shared); slot--;) {
		uint64_t place = atomic_load(&shared->slots[slot].place);

		if (place > ahead.place && place < self.place && slot != self.slot &&
		    is_running(file, slot, wall_ns))
			ahead = (struct waiter){ slot, place };
	}
	return ahead;
}

void waiters_insist(const struct mutex_file *file, struct waiter self)
{
	atomic_store(&file->shared->slots[self.slot].insists, true);
	atomic_store(&file->shared->gate, self.place);
}

static bool anyone_insists(const struct mutex_file *file)
{
	int64_t wall_ns = clock_wall_ns();

	for (unsigned int slot = slots_used(file->shared); slot--;)
		if (atomic_load(&file->shared->slots[slot].place) &&
		    atomic_load(&file->shared->slots[slot].insists) &&
		    is_running(file, slot, wall_ns))
			return true;
	return false;
}

/* A gate that the dead left shut sends the next comer through the line, and so to this. */
void waiters_leave(const struct seat *seat)
{
	struct mutex_shared *shared = seat->file->shared;

	atomic_store(&shared->slots[seat->slot].place, 0);

	/* Read before the search: whoever starts to insist behind its back changes the gate. */
	uint64_t gate = atomic_load(&shared->gate);

	if (gate && !anyone_insists(seat->file))
		atomic_compare_exchange_strong(&shared->gate, &gate, 0);
}
