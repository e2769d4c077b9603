/* Hears of every death in a job, tells of those that matter, and names the one that began it. */
#pragma once

#include "job/diagnosis.h"
#include "job/journal.h"

#define CORONER_EXITS_MAX 64

struct held_exit {
	struct death death;
	unsigned int successes; /* Of other programs, started since. */
};

struct coroner {
	/* For the caller to set. */
	struct journal *journal;
	struct oom_watch *oom;
	const struct shm_gauge *shm;
	bool private_shm;

	struct death first;	   /* The job's first process, once it has ended. */
	struct event *first_fatal; /* The first death by a signal. */
	struct event leader;	   /* The first of the latest cascade. */
	int64_t last_fatal_ns;
	bool blamed_shm;
	size_t inherited_count; /* Of the record's events. */

	/* Non-zero exits, in order, which matter only if the job fails. */
	struct held_exit exits[CORONER_EXITS_MAX];
	size_t exit_count, exits_dropped;
	int64_t dropped_ns;
};

/* Takes up what a keeper that has died had recorded. */
void coroner_resume(struct coroner *coroner);

/* Deaths may come a little out of order. */
void coroner_hear(struct coroner *coroner, const struct death *death);

/* For when the job is over. @ordered_ns is when we set about ending it, or NEVER. */
void coroner_conclude(struct coroner *coroner, int64_t ordered_ns);
