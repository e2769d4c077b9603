/*
 * What has been seen of the room in a /dev/shm. It has to be remembered: the process that filled
 * it takes the evidence along when it dies.
 */
#pragma once

#include "shm/space.h"

/* Zeroed, it knows nothing. Each time is that of the latest such sight, or 0. */
struct shm_gauge {
	bool known;
	struct shm_space space;
	uint64_t first_bytes, peak_bytes;

	int64_t full_ns;
	int64_t climb_ns; /* It rose, to @climb_bytes, while over half full. */
	uint64_t climb_bytes;
	int64_t refusal_ns; /* A segment still needed @wanted_bytes, more than the room. */
	uint64_t wanted_bytes;

	int64_t touched_ns; /* The job, for all we know, made a segment. */
	int64_t glimpse_ns; /* One was gone before we could see its size. */
	pid_t glimpse_pid;
	int64_t cut_ns; /* One was made shorter. */

	struct shm_users users;
	uint64_t users_of_bytes; /* How much was in use when they were found. */
};

enum shortage {
	SHORTAGE_NONE,
	SHORTAGE_POSSIBLE,
	SHORTAGE_LIKELY,
};

/* Returns whether the use has changed. */
bool shm_gauge_add(struct shm_gauge *gauge, int64_t now_ns, struct shm_space space);
void shm_gauge_add_wish(struct shm_gauge *gauge, int64_t now_ns, uint64_t unfilled_bytes);

/* A process says that it was refused @wanted_bytes; or with 0, that it saw no room at all. */
void shm_gauge_add_complaint(struct shm_gauge *gauge, int64_t now_ns, uint64_t wanted_bytes);

/* How long it would take to fill at the speed of memory, and so how soon to look again. */
int64_t shm_gauge_interval_ns(const struct shm_gauge *gauge);

/* Whether it is tight, and has grown enough since its users were last found. */
bool shm_gauge_wants_users(const struct shm_gauge *gauge);

/* Whether it has filled up so far during the run that the user should hear of it. */
bool shm_gauge_is_alarming(const struct shm_gauge *gauge);

/* Whether @pid, or with 0 any process, ran out of room at some time after @since_ns. */
enum shortage shm_gauge_shortage(const struct shm_gauge *gauge, pid_t pid, int64_t since_ns);

/* Adds "64 MiB, peak 63 MiB; largest: ...". */
void shm_gauge_describe(const struct shm_gauge *gauge, struct text *text);
