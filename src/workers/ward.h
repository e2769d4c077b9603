/* One worker, and how it ended, whoever reaps it. Nothing here does. */
#pragma once

#include "base/error.h"
#include "proc/roster.h"

struct ward {
	struct process_ref ref; /* With no start time if /proc does not show it. */
	int pidfd;		/* Negative if there is none to be had. */
	struct death death;	/* Its at_ns is 0 while the worker lives. */
};

/* Fails with ECHILD unless @pid is a descendant that has not been reaped. */
int ward_open(pid_t pid, struct error *error, struct ward *ret);

/* Whether its pid is still its own, if only as a zombie. */
bool ward_is_there(const struct ward *ward);

/* Returns whether it has ended, and all is known of that which ever will be. */
bool ward_examine(struct ward *ward);
