/*
 * How a process tells whoever watches /dev/shm that it found no room there: it makes an empty file
 * and removes it. The room may be back a moment later, but inotify keeps the name.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct complaint {
	pid_t pid;
	uint64_t wanted_bytes; /* 0 for a fault while it was full. */
};

/* Async-signal-safe. */
void complaint_lodge(uint64_t wanted_bytes);

bool complaint_parse(const char *name, struct complaint *ret);

/* Removes @name if it is a complaint of our user's, whose maker may have been killed halfway. */
void complaint_remove(int dir_fd, const char *name);
