/*
 * A real process for each captured one, with its name, its ancestry and its device nodes. One that
 * dies is not collected while the machine lasts, so that its pid cannot pass to a stranger.
 */
#pragma once

#include "replay/tickers.h"

#define STAND_IN_OPTION "--stand-in"

struct cast {
	const json_t *capture;
	pid_t *pids; /* In the order of its processes. Shared memory, while they start. */
	size_t count;
	int lifeline_fd; /* They end when this is closed. */
};

/* The caller becomes their subreaper. Call cast_dismiss() even if it fails. */
int cast_summon(struct cast *cast, const char *program, const char *directory);
void cast_dismiss(struct cast *cast);

/* What PIDS_FILE holds. */
json_t *cast_pids(const struct cast *cast);

/* Mounts the captured fdinfo over their own. Needs a mount namespace. */
int cast_dress(const struct cast *cast, int dir_fd, struct tickers *tickers);

/* A stand-in's whole life, after its exec. */
_Noreturn void cast_stand_in(const char *name);
