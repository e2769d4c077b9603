/*
 * Keeps a roster up with a tree. The tracer or the connector tells of every process. Without them
 * we look at the pids that were handed out since the last look, and miss the briefest lives.
 */
#pragma once

#include "base/pace.h"
#include "proc/remains.h"
#include "proc/roster.h"

#define SCOUT_FDS 2

struct scout {
	/* For the caller to set. The tree is all below @root that @is_helper does not name. */
	struct roster roster;
	pid_t root;
	bool (*is_helper)(struct process_ref ref, const void *data);
	const void *helper_data;

	int feed_fd;
	int64_t deaf_until_ns, patience_ns;
	int64_t gap_ns; /* When we last heard that news was lost. */

	int last_pid_fd;
	pid_t last_pid, older_last_pid, walked_last_pid;
	bool must_walk;
	int64_t look_ns, rested_ns, walk_ns, walk_cost_ns;
	struct pace pace;
};

/* Takes over @tracer_fd, which may be negative. It misses less if @first has yet to fork. */
void scout_open(struct scout *scout, pid_t first, int tracer_fd);
void scout_close(struct scout *scout);

/* Does what is due, and what the descriptors from scout_prepare() call for. */
void scout_advance(struct scout *scout, const struct pollfd fds[SCOUT_FDS]);

/* Finds all that can be found now, whatever it costs. */
void scout_catch_up(struct scout *scout);

/* For when the job is over: tells of the deaths whose news is still on its way. */
void scout_finish(struct scout *scout);

/* Whether @pid is, or lately was, in the tree. It changes nothing. */
bool scout_recognises(const struct scout *scout, pid_t pid);

/* For a child of ours that has ended, before we collect it. */
void scout_see_zombie(struct scout *scout, pid_t pid, int status);

/* What to poll, and when to advance at the latest. */
int64_t scout_prepare(const struct scout *scout, struct pollfd ret[SCOUT_FDS]);

/* Whether short programs come and go all the time, as in a script or a build. */
bool scout_sees_churn(const struct scout *scout);

enum exit_source scout_source(const struct scout *scout);
