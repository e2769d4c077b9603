/* The container that a job has an engine run for it, and names in its --cidfile. */
#pragma once

#include "gpu/census.h"
#include "job/journal.h"
#include "job/petition.h"

struct run;

enum container_state {
	CONTAINER_GONE,
	CONTAINER_RUNS,
	CONTAINER_UNSURE,
};

/* How the ending of one container stands. */
struct farewell {
	struct process_list processes;
	bool seen;	  /* /proc has shown it, so /proc can tell when it has gone. */
	bool said_to_run; /* By the engine. */
	int64_t listed_ns, answered_ns;

	bool awaits;	  /* The petition. */
	int asking, sent; /* Signals; the question whether it runs is 0. */
	unsigned int failures;
	int64_t asked_ns, again_ns, warned_ns;
	int64_t bypass_ns; /* When the engine has had its turn to kill; 0 until that is due. */
	bool noted;
};

struct container {
	const struct run *run;
	struct journal *journal;

	struct container_id named; /* The latest; empty until the file names one. */
	struct container_id id;	   /* The one to end next. */
	struct containers earlier; /* Those that still ran when the file named another. */
	struct containers all;
	bool promised; /* The file is there, but its id is not. */

	struct process_ref client; /* The job's own `docker run`, if we saw it. */
	struct petition petition;
	struct farewell farewell;
	bool ordered; /* We are ending the job, and not merely what it left. */
};

/* Says so if the job's container would be out of our reach. */
void container_advise(const struct run *run);

void container_open(struct container *container, const struct run *run, struct journal *journal);

/* Reads the file, and tells other runs of a new id. Returns when to call again at the latest. */
int64_t container_notice(struct container *container);

/* Moves on to one of the earlier containers, if there is any. */
bool container_turn_back(struct container *container);

/* Comes after a sample: whatever is in that was started after its id was written. */
void container_recognise(struct container *container, const struct census *census);

/* Whether @tenant is in it, and whether it could be for all that we can tell. */
bool container_includes(const struct container *container, const struct tenant *tenant);
bool container_may_include(const struct container *container, const struct tenant *tenant);

/* Whether @process is the client, which passes signals on and ends with the container. */
bool container_has_client(const struct container *container, const struct process *process);

/* Whether @process is one that the engine has started for its own ends, and will end itself. */
bool container_is_served_by(const struct container *container, const struct process *process);

/* Removes the file. It has to come before the lease is released, since the next run may use it. */
void container_close(struct container *container);
