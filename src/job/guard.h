/* The judgement: snapshots go in, and events come out. It signals nobody and asks no driver. */
#pragma once

#include "job/family.h"
#include "job/fellows.h"
#include "job/journal.h"
#include "job/load.h"
#include "lock/occupancy.h"

/* Longer than this between two looks at a leased GPU, and the run is unverified. */
#define GUARD_BLIND_NS (2 * SEC)

/* One unbroken stay of one process on one GPU. Memory that nobody accounts for has pid 0. */
struct visit {
	enum event_kind kind;
	unsigned int gpu;
	pid_t pid;
	int64_t first_ns, last_ns;
	bool reported;
	bool overdraft;	     /* It is a share's job above its budget, and @pid that job's root. */
	struct event *event; /* In the record, if it had room. */

	/* For a tolerated process. */
	unsigned int usage_kinds;
	bool load_matters;
	struct load load;

	/* For whoever reacts. */
	bool answered;
	int64_t evict_ns;
};

struct guard {
	struct journal *journal;
	const struct family *family;
	const struct claim *claim;
	bool roams; /* The job may use any GPU, so it has no strays. */

	struct gpu_set leased, blind, seen;
	int64_t seen_ns[GPU_MAX]; /* Of those that are not leased too. */
	struct visit *visits;
	size_t visit_count;
	struct fellows fellows;
};

void guard_clear(struct guard *guard);

/* Starts to guard @gpu. The first gap counts from the last look at it, or else from @since_ns. */
void guard_add_gpu(struct guard *guard, unsigned int gpu, int64_t since_ns);

/* Whose process it is, by ancestry and by lease. */
enum kinship guard_kinship(const struct guard *guard, const struct scene *scene,
			   const struct usage *usage);

/* Whether it belongs to a run that the watched tree has started, which answers for it. */
bool guard_is_delegated(const struct guard *guard, const struct scene *scene, pid_t pid);

void guard_judge(struct guard *guard, const struct scene *scene);

/* Records, once until they are seen again, that the leased ones of @gpus cannot be watched. */
void guard_go_blind(struct guard *guard, struct gpu_set gpus, const char *reason);

/* Notices the GPUs that have gone unseen for too long. Returns when the next one would have. */
int64_t guard_mind_gaps(struct guard *guard, int64_t now_ns);

/* Closes the account when no last sample will. */
void guard_break_off(struct guard *guard);

/* How often it needs to know the load of each process, or NEVER. */
int64_t guard_load_interval_ns(const struct guard *guard);
