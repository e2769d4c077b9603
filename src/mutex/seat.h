/* A thread's occupancy of a slot. Only that thread touches it, and fork() zeroes the copy. */
#pragma once

#include <pthread.h>

#include "mutex/token.h"

enum seat_state {
	SEAT_IDLE,
	SEAT_IN_LINE, /* Also between the slices of a wait. */
	SEAT_HOLDS,
};

struct seat {
	pthread_mutex_t reserved_for_token;

	const struct mutex_file *file;
	unsigned int slot;
	uint64_t ticket;
	struct token token;
	uint32_t tid; /* 0 once the token is untied. */
	enum seat_state state;
	uint64_t place; /* While it is in line. */

	struct gpudibs_mutex *mutex;
	struct seat *next; /* Of the same thread. */
};

/* Threads that share @file have to take turns at these two. */
int seat_take(const struct mutex_file *file, struct seat **ret);
void seat_vacate(struct seat *seat); /* If it holds the mutex, that counts as a death. */

/* Makes the seat outlive its thread, for as long as any process has the file's descriptor. */
void seat_untie(struct seat *seat);

/* Zeroed private memory, of which a child of fork() finds the second page zeroed again. Or NULL. */
char *seat_map_pages(size_t page_bytes);
