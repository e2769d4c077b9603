/*
 * Ending a reservation that is not used. Nobody stands by to watch it and only its owner can write
 * its claim, so beside the claim lies a record in which anyone who looks notes what they saw.
 */
#pragma once

#include "lock/occupancy.h"

/* Puts up a record that says that reservation @id has been unused from now on. */
int idle_start(int dir_fd, const char *id);

/* The same for one that may have a record already. Fails with ESTALE if that says it has ended. */
int idle_restart(int dir_fd, const struct posting *posting);

/* Whether a looker has ended it. */
bool idle_has_ended(int dir_fd, const struct posting *posting);

/* Notes what @scene shows of every reservation. Returns whether that has ended any. */
bool idle_judge(const struct state *state, const struct scene *scene);

/* board_read() for one who has a fresh @snapshot, and so can judge. */
int idle_read_board(struct board *board, const struct state *state, const struct snapshot *snapshot,
		    const struct census *census);
