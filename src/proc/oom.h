/* Evidence that it was the OOM killer that sent a SIGKILL. */
#pragma once

#include "proc/memory.h"

#define OOM_VICTIMS_MAX 64

enum oom_proof {
	OOM_UNPROVEN,
	OOM_MACHINE_COUNT,
	OOM_GROUP_COUNT,
	OOM_LOG,
};

struct oom_victim {
	pid_t pid;
	bool by_limit; /* Of a control group, and not for want of memory on the machine. */
	struct reading resident_bytes;
	int64_t read_ns;
};

struct oom_evidence {
	enum oom_proof proof;
	struct oom_victim victim;
	char group[256];
	struct reading limit_bytes, peak_bytes; /* For the machine, its total and no peak. */
};

/* Kills that were counted, and those of them that have been put down to a death or grown old. */
struct oom_tally {
	struct reading count;
	uint64_t claimed, guessed;
	int64_t rose_ns;
};

struct oom_watch {
	struct memory_groups groups;
	struct oom_tally group, machine;
	int log_fd;
	struct oom_victim victims[OOM_VICTIMS_MAX];
	uint64_t victim_count, unlogged_count;
};

#define OOM_WATCH_CLOSED ((struct oom_watch){ .groups = MEMORY_GROUPS_NONE, .log_fd = -1 })

/* Only kills from now on count. */
void oom_open(struct oom_watch *watch);
void oom_close(struct oom_watch *watch);

/* Call it every few seconds, so that somebody else's kill is not put down to us hours later. */
void oom_count(struct oom_watch *watch);

/* For a process that has just ended. Unless we know that it was @killed, it uses up no kill. */
void oom_inquire(struct oom_watch *watch, pid_t pid, int64_t born_ns, bool killed,
		 struct oom_evidence *ret);

/* Takes a record of /dev/kmsg. */
int oom_parse_record(const char *record, struct oom_victim *ret);
