/* A captured machine, built in a directory and kept going by the process that builds it. */
#pragma once

#include "replay/cast.h"
#include "replay/spaces.h"

struct stage {
	int dir_fd;
	struct cast cast;
	struct tickers tickers;
};

/* Needs a umask of 0. Call stage_strike() even if it fails. */
int stage_build(struct stage *stage, const json_t *capture, struct spaces spaces,
		const char *program, const char *directory, struct error *error);

/* Returns when @stop_fd is readable or hung up. */
void stage_run(struct stage *stage, int stop_fd);

/* Frees the stand-ins' pids, so remove the directory that lists them first. */
void stage_strike(struct stage *stage);

/* Whether this process is on a replayed machine. */
bool stage_is_here(void);
