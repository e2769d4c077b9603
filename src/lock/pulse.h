/*
 * A claim's sign of life: a named pipe that its owner holds open. The kernel closes it at any
 * death, and no pid is involved, so it works across users and PID namespaces.
 */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>
#include <sys/types.h>

/* Puts a new pipe at @name and returns the owner's end. Closing an older one wakes its sleepers. */
int pulse_start(int dir_fd, const char *name);

/* Shows that the owner is not stopped. */
void pulse_beat(int fd);

/* False once somebody has deleted it. */
bool pulse_is_linked(int fd);

/* Wakes the sleepers even though a fork of ours has the pipe open too. Unlink it first. */
void pulse_stop(int *fd);

/*
 * If the owner is alive, returns a descriptor that polls readable when it has news or is gone.
 * Fails with EOWNERDEAD if it died, and with ENOENT if it left or there is no such pipe.
 */
int pulse_feel(int dir_fd, const char *name, struct stat *ret_stat);

/* The same for a pipe that nobody holds open. It wakes when a pulse_reach() is closed. */
int pulse_await(int dir_fd, const char *name, struct stat *ret_stat);

/* Opens the pipe for writing, if it is @owner's and has no other name. */
int pulse_reach(int dir_fd, const char *name, uid_t owner);

/* Leaves @word there for the owner. To everyone else the claim is gone while that is unread. */
int pulse_tell(int fd, const char *word);

/* Puts such a word in @buffer, which is left as it is if there is none. */
void pulse_listen(int fd, char *buffer, size_t size);
