/*
 * The contents of a mutex's file. Programs built years apart share it, so any change here, or in
 * what the fields mean, needs a new version.
 *
 * Zeros are a free mutex, and no value is trusted: a power cut or another user may have left any.
 * Accesses are sequentially consistent unless they say otherwise, as tests/library/mutex.pml
 * assumes.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#define MUTEX_MAGIC "GDMUTEX"
#define MUTEX_VERSION 1
#define MUTEX_SLOTS 2048U

/* Bytes that are locked with fcntl(). The kernel keeps these, so they cannot be left behind. */
#define MUTEX_USERS_BYTE 0		   /* Read-locked by all who have it open. */
#define MUTEX_SLOT_BYTE(slot) (1 + (slot)) /* Write-locked by the slot's occupant. */

union mutex_stamp {
	struct {
		char magic[sizeof(MUTEX_MAGIC) - 1];
		uint8_t version;
	};
	uint64_t bits;
};

/* One for each thread that uses the mutex. Only that thread writes it. */
struct mutex_slot {
	_Atomic uint64_t ticket;
	_Atomic uint64_t place;	      /* In the line; 0 unless it waits. */
	_Atomic int64_t seen_wall_ns; /* When it last ran, while it waits. */
	_Atomic uint32_t insists;     /* That nobody overtake it. */
	_Atomic uint32_t rings;	      /* How often it has woken those who watch it. */
};

/* After this, each slot has a page, which ends with its token. */
struct mutex_shared {
	_Atomic uint64_t stamp;
	_Atomic uint64_t holder; /* A ticket, or 0. Exclusion rests on this word alone. */
	_Atomic uint64_t gate;	 /* Not 0 if a waiter may be insisting. */
	/* For tickets and places. In one sector with @holder, it is never the older on disk. */
	_Alignas(64) _Atomic uint64_t serial;
	_Atomic uint32_t slots_used; /* No slot from here on has had an occupant. */
	_Alignas(64) struct mutex_slot slots[MUTEX_SLOTS];
};

_Static_assert(sizeof(struct mutex_shared) == 128 + 32 * MUTEX_SLOTS, "the format is frozen");
_Static_assert(ATOMIC_LLONG_LOCK_FREE == 2, "an emulated atomic does not work between processes");

/* A ticket names one occupancy of a slot, and is never issued again. */
static inline uint64_t ticket_make(uint64_t serial, unsigned int slot)
{
	return serial << 12 | 1U << 11 | slot;
}

/* In bounds, whatever the ticket. */
static inline unsigned int ticket_slot(uint64_t ticket)
{
	return (unsigned int)(ticket % MUTEX_SLOTS);
}
