/* Why a tree is stuck: two looks at its processes, and one at what they may run out of. */
#pragma once

#include "proc/errand.h"
#include "proc/tree.h"
#include "proc/vitals.h"
#include "shm/space.h"

#define INSPECTION_INTERVAL_NS (200 * MSEC)

struct subject {
	struct vitals vitals;
	unsigned int depth;
	bool supervises; /* A gpudibs run, which only mirrors its job. */
	bool steady;	 /* It was in the same state at the first look. */
	struct reading cpu_permille;

	/* Who in the tree has the other end of the pipe that it waits on; itself if no other. */
	pid_t peer;
	bool more_peers;
};

/* Each is followed by its descendants. */
struct subjects {
	struct subject *items;
	size_t count;
};

struct shm_survey {
	bool known, users_known;
	struct shm_space space;
	struct shm_users users;
	char users_text[512];
};

struct memory_survey {
	bool known;
	char group[256]; /* That of the tightest limit, if there is one. */
	struct reading limit_bytes, used_bytes, oom_kills, available_bytes;
};

struct inspection {
	struct process_list roots;
	int64_t interval_ns, deadline_ns;

	int error;
	struct subjects subjects;
	struct shm_survey shm;
	struct memory_survey memory;
};

/*
 * Inspects @roots and their descendants, but for this process and the helpers of any gpudibs run.
 * Details that have not been read by @deadline_ns stay unknown. errand_finish() gives the result.
 */
struct errand *inspection_start(const struct process_list *roots, int64_t interval_ns,
				int64_t deadline_ns);
void inspection_free(struct inspection **inspection);

/* Runnable at both looks counts too: on a crowded machine even a spinner gets little time. */
static inline bool subject_is_busy(const struct subject *subject)
{
	return subject->cpu_permille.value >= 500 ||
	       (subject->steady && subject->vitals.wait == WAIT_NOTHING);
}

/* Not quite 0, since much that is stuck wakes now and then to find that it still is. */
static inline bool subject_is_idle(const struct subject *subject)
{
	return subject->cpu_permille.known && subject->cpu_permille.value < 10 &&
	       !subject_is_busy(subject);
}
