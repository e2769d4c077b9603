/*
 * At a shell's prompt a bare job leads its process group, and setpgid(0, 0) changes nothing. Ours
 * gets a new group by it, which the shell does not know. The front then makes the two act as one.
 *
 * The anchor is a child of the front in that group. With no member whose parent is in the session
 * it would be an orphaned group, which the kernel lets neither stop nor wait for the terminal.
 */
#pragma once

#include "job/record.h"

struct anchor {
	struct record *record;
	int terminal_fd; /* Negative if a bare job would lead no group on a terminal. */
	bool for_job;	 /* Which of the two groups is to have the terminal when either may. */
	pid_t pid;	 /* Kept after its end, since its signals may still be pending. */
	int64_t opened_ns;
};

/* All signals must be blocked, and standard output still the job's. Starts no process. */
void anchor_open(struct anchor *anchor, struct record *record);

/* Takes the terminal back. Returns whether there may be signals from the anchor to read. */
bool anchor_close(struct anchor *anchor);

/* Catches up with the job's group and with the terminal. Returns when to call again. */
int64_t anchor_follow(struct anchor *anchor);

/*
 * Returns whether @signal was the anchor's word that the job wants the terminal. Call it before any
 * wait: the answer is a SIGCONT, and a late one could undo a Ctrl-Z.
 */
bool anchor_take_request(struct anchor *anchor, int signal, pid_t sender);

/* Returns whether a @signal that we have just read is dealt with, and not to be passed on. */
bool anchor_absorb(struct anchor *anchor, int signal, pid_t sender);

/* Stops us as @signal has stopped the job, unless all that the job lacks is the terminal. */
void anchor_mirror_stop(struct anchor *anchor, int signal);
