/* Removes the segments of a job that has ended, each only on proof, and says what it left. */
#pragma once

#include <stdint.h>

#include "proc/tree.h"
#include "shm/names.h"
#include "shm/segments.h"

struct sweeping {
	const char *name;
	uint64_t bytes;
	bool removed;
	char reason[160]; /* Why not. */
	bool expected;	  /* It was left, as its maker or the user meant it to be. */
};

struct sweep {
	const struct shm_rules *rules;
	bool failed;	/* The job has. Then those that nothing ties to it are reported too. */
	bool survivors; /* Some of the job runs on, and may yet need any of them. */
	bool dry_run;
	bool skips_owned;		   /* Owned segments will be reclaimed afterwards. */
	const struct process_list *doomed; /* In a dry run, those that would have been ended. */
	void (*report)(const struct sweeping *sweeping, void *data);
	void *data;
};

/* Returns how many of the job's temporary segments could not go yet, but may later. */
size_t shm_sweep(const struct segments *segments, const struct sweep *sweep);
