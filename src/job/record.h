/* What is known about one attempt. It is shared with forks, so it outlives any one of them. */
#pragma once

#include "base/file.h"
#include "job/bill.h"
#include "job/event.h"
#include "job/policy.h"
#include "job/rank.h"
#include "job/say.h"

/* Of each kind, so that a flood of one cannot crowd out another. */
#define RECORD_EVENTS_MAX 500U

enum verdict {
	VERDICT_NONE, /* No GPU was guarded. */
	VERDICT_CLEAN,
	VERDICT_UNVERIFIED,
	VERDICT_DISTURBED,
};

/* Why we stopped the job. */
enum stop {
	STOP_NONE,
	STOP_POLICY,
	STOP_TIMEOUT,
};

/* Our own exit statuses in run, watch and lock. */
enum {
	EXIT_NOT_GRANTED = 75,
	EXIT_POLICY = 123,
	EXIT_TIMEOUT = 124,
	EXIT_TROUBLE = 125,
	EXIT_CANNOT_RUN = 126,
	EXIT_NOT_FOUND = 127,
};

struct record {
	char id[RANDOM_NAME_MAX]; /* Names its ledger. */
	unsigned int attempt;
	struct rank rank;
	int64_t waited_ns, started_ns, started_wall_ns, ended_ns;

	struct process_ref job; /* The first process. It has ended once @ended_ns is set. */
	bool anchored;		/* It has made a process group, which stands for the front's. */
	bool outfit_failed;
	int exec_error;
	bool status_known;
	int wait_status;
	enum stop stop;
	int64_t stopped_ns;
	int64_t interrupted_ns; /* When the user last asked for an end, or 0. */

	bool chronicled; /* It is in the history. */
	bool concluded;	 /* The keeper has done all, even if it then cannot say so. */

	bool cidfile_released; /* Whatever is at its path now is another run's. */
	bool worker_died;      /* Of a crash or a SIGKILL. */
	const char *exit_source;
	unsigned int exits_unknown;

	struct gpu_list gpus;
	bool unguarded;		    /* They were only leased, so there is no verdict. */
	struct reading share_bytes; /* Its budget on each, if it shares them. */
	unsigned int reasons;	    /* A bit for each kind of event that weighs on the verdict. */
	int64_t longest_blind_ns;
	unsigned int kind_counts[EVENT_KIND_COUNT];
	size_t event_count, omitted_counts[EVENT_KIND_COUNT];

	struct gpu_account accounts[GPU_MAX]; /* By index. */
	struct bill bill;
	struct event events[EVENT_KIND_COUNT * RECORD_EVENTS_MAX];
	struct error outfit_error;
};

/* Zeroed, or NULL. Pages that are never touched cost nothing. */
struct record *record_new(void);
void record_free(struct record **record);

void record_add_gpu(struct record *record, const struct snapshot *machine, unsigned int gpu);

/* Notes the time if @signal asks for an end and is not ignored, and returns whether it did. */
bool record_interruption(struct record *record, int signal);

static inline int64_t record_ran_ns(const struct record *record)
{
	return (record->ended_ns ?: clock_now_ns()) - record->started_ns;
}

/* Returns the copy that was kept, or NULL if it was only counted. */
struct event *record_add_event(struct record *record, const struct event *event);

/* Anything but an exit with 0 of its own accord. */
static inline bool record_failed(const struct record *record)
{
	return !record->status_known || record->wait_status || record->stop != STOP_NONE;
}

const char *stop_name(enum stop stop); /* NULL for none. */

enum verdict record_verdict(const struct record *record);
const char *verdict_name(enum verdict verdict); /* NULL for none. */
enum tone verdict_tone(enum verdict verdict);

/* Our exit status, or the negated signal to die of. */
int record_exit_status(const struct record *record, const struct policy *policy);
