/* Which processes are the job's. */
#pragma once

#include "gpu/census.h"
#include "gpu/sampler.h"
#include "job/container.h"
#include "proc/calm.h"

#define FAMILY_BURIED_MAX 512

enum kinship {
	KIN_OWN,
	KIN_FOREIGN,
	KIN_UNKNOWN,
};

struct burial {
	pid_t pid;
	int64_t at_ns;
};

struct family {
	struct process_ref first;
	bool first_is_child; /* And so cannot lose its pid before we reap it. */

	/* If we adopt its orphans, the job is all that descends from us but our own helpers. */
	bool adopted;
	struct process_ref self;
	const struct sampler *sampler;
	pid_t helper;		     /* The witness or the tracer. */
	struct container *container; /* Or NULL. Its processes are the job's too. */

	/* If not, it is those that we have seen in it, and what descends from them. */
	struct process_list seen, ancestors;
	uid_t uid;
	int64_t look_ns;

	/* For one who signals nobody: take a process for a stranger if it was born in a calm. */
	bool deduces, saw_death;
	struct calm calm;
	struct process_list strangers;

	/* A driver may list a process for the first time after it has died. */
	struct burial buried[FAMILY_BURIED_MAX];
	size_t buried_count;
};

struct member {
	struct process process;
	bool cleans_up; /* It removes what the others leave, once they have gone. */
};

struct members {
	struct member *items;
	size_t count;
	struct process multiplexer; /* A tmux or screen that was left out; pid 0 if none. */
};

/* @sampler may be NULL. */
void family_init(struct family *family, struct process_ref first, bool adopted,
		 const struct sampler *sampler);

/* For a job whose @first has gone, and of which we know @processes. */
void family_init_remnant(struct family *family, struct process_ref first,
			 const struct process_list *processes);
void family_clear(struct family *family);

bool family_is_our_helper(const struct family *family, struct process_ref ref);

void family_bury(struct family *family, pid_t pid);

/* Keeps up with a job that we do not adopt. Returns when to call again. */
int64_t family_track(struct family *family);

/* Keeps hold of those that the driver showed us between two looks, in case they are orphaned. */
void family_recognise(struct family *family, const struct census *census,
		      const struct snapshot *snapshot);

enum kinship family_judge(const struct family *family, const struct census *census,
			  const struct gpu *gpu, pid_t pid);

/* Lists the job, but for servers such as tmux that are meant to outlive what started them. */
void family_gather(struct family *family, struct members *ret);
void members_clear(struct members *members);

int family_signal_first(const struct family *family, int signal);
