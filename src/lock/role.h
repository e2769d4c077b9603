/* The machine as an onlooker sees it: what state a GPU is in, and what a process is doing there. */
#pragma once

#include "lock/occupancy.h"

enum gpu_state {
	GPU_FREE,
	GPU_LEASED,
	GPU_BUSY,
	GPU_UNKNOWN,
	GPU_OFFLINE,
};

enum role {
	ROLE_JOB,
	ROLE_INTRUDER,
	ROLE_STRAY,
	ROLE_TOLERATED,
	ROLE_UNLEASED,
	ROLE_UNATTRIBUTED,
};

enum gpu_state gpu_state_of(const struct scene *scene, unsigned int gpu);
const char *gpu_state_name(enum gpu_state state);

/* The reservation whose job this is, by being its owner's and no run's; or NULL. */
const struct posting *role_reservation_of(const struct scene *scene, const struct usage *usage);

/* On a leased GPU it is the holder's rules that say what is tolerated. */
enum role role_of(const struct scene *scene, const struct usage *usage);
const char *role_name(enum role role);
