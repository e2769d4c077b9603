/*
 * A claim's sign of life: a named pipe that its owner holds open. The kernel closes it at any
 * death, and no pid is involved, so it works across users and PID namespaces.
 */
#pragma once

#include <sys/stat.h>

/* Puts a new pipe at @name and returns the owner's end. Closing an older one wakes its sleepers. */
int pulse_start(int dir_fd, const char *name);

/* Shows that the owner is not stopped. */
void pulse_beat(int fd);

/* Wakes the sleepers even though a fork of ours has the pipe open too. Unlink it first. */
void pulse_stop(int *fd);

/*
 * If the owner is alive, returns a descriptor that polls readable when it has news or is gone.
 * Fails with EOWNERDEAD if it died, and with ENOENT if it left or there is no such pipe.
 */
int pulse_feel(int dir_fd, const char *name, struct stat *ret_stat);
