/* The limits that a process's control groups put on its memory, in either version of them. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

#include "base/quantity.h"

#define MEMORY_LIMITS_MAX 4

struct memory_limit {
	int dir_fd;
	char group[256]; /* As in /proc/PID/cgroup. */
	uint64_t limit_bytes;
	uint64_t used_bytes; /* Without the file cache, which the kernel drops before it kills. */
	uint64_t peak_bytes; /* With it. */
};

struct memory_groups {
	bool known, unified;
	int own_fd; /* The nearest group that accounts for memory. */
	struct memory_limit limits[MEMORY_LIMITS_MAX];
	size_t limit_count;
};

#define MEMORY_GROUPS_NONE ((struct memory_groups){ .own_fd = -1 })

/* If the groups cannot be found, @ret is not known; it can be used and closed all the same. */
void memory_open(pid_t pid, struct memory_groups *ret);
void memory_close(struct memory_groups *groups);

/* Reads the limits afresh, and returns the one with the least room left; NULL if there is none. */
const struct memory_limit *memory_read(struct memory_groups *groups);

/* Whether the group has ever run into @limit. If so, the peak is made to say that. */
bool memory_was_reached(const struct memory_groups *groups, struct memory_limit *limit);

/* How many processes the OOM killer has ended in the group, and on the whole machine. */
struct reading memory_group_kills(const struct memory_groups *groups);
struct reading memory_machine_kills(void);

/* A line of /proc/meminfo, such as "MemAvailable:", in bytes. */
struct reading memory_of_machine(const char *key);
