/* The work of a guard, which one thread at a time does. api/guard.c hands out what it finds. */
#pragma once

#include "api/lease.h"
#include "job/lookout.h"

struct watchman {
	struct gpudibs_lease *lease; /* Or NULL. */
	struct claim claim;
	struct state state;
	struct tolerance tolerance;
	struct sampler *sampler;
	char **command;

	struct journal journal;
	struct family family;
	struct lookout lookout;
	bool watching;

	int job_fd; /* Of another process, until it ends. */
	struct gpu_set lost;
	int64_t due_ns, lease_check_ns;
};

/*
 * Guards the job of @lease, or else @pid as @wish says. The caller has set the journal's listener.
 * It has to be closed even after a failure.
 */
int watchman_open(struct watchman *watchman, struct gpudibs_lease *lease, const struct wish *wish,
		  pid_t pid, struct error *error);

/* Stops watching, and gives the kernel's resources back. The record stays. */
void watchman_retire(struct watchman *watchman);
void watchman_close(struct watchman *watchman);

/* Has the driver asked about all the GPUs now, and judges the answer if one comes in time. */
void watchman_look(struct watchman *watchman);

/* Sleeps, and does what is then due. False once @stop_fd is ready, or the job has ended. */
bool watchman_advance(struct watchman *watchman, int stop_fd);
