/* Whether a GPU is really free, whatever the claims say. No system calls. */
#pragma once

#include "gpu/tolerance.h"
#include "lock/board.h"

/* Everything that is known about the machine at one moment. */
struct scene {
	const struct snapshot *snapshot;
	const struct census *census;
	const struct board *board;
	const struct tolerance *tolerance;
};

enum occupancy_state {
	OCCUPANCY_FREE,
	OCCUPANCY_BUSY,
	OCCUPANCY_UNKNOWN,
};

struct occupancy {
	enum occupancy_state state;
	const struct usage *first; /* The first process that is not tolerated, or NULL. */
	unsigned int process_count;
	uint64_t unexplained_bytes; /* 0 if it is within what is tolerated. */
};

struct occupancy occupancy_of(const struct scene *scene, unsigned int gpu);

bool occupancy_tolerates(const struct scene *scene, const struct usage *usage);

/* The memory that nothing accounts for, if there is more of it than is tolerated; else 0. */
uint64_t occupancy_excess_bytes(const struct scene *scene, unsigned int gpu);
