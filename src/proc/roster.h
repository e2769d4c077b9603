/* The processes of a tree, living and lately dead, and how each one ended. */
#pragma once

#include "proc/notice.h"
#include "proc/tree.h"

/* With the dead, who stay for two seconds: what they did may come to light after them. */
#define ROSTER_MAX 32768

struct death {
	pid_t pid;
	char name[16]; /* Empty if it was gone too soon. */
	int64_t born_ns, at_ns;
	bool status_known;
	int status;
	struct fault fault;
};

struct roster_entry {
	struct process_ref ref; /* With no start time until /proc has shown it. */
	char name[16];
	pid_t parent;
	int pidfd;
	int64_t born_ns, ended_ns, due_ns;
	int64_t thread_failed_ns; /* A thread other than the first, with this status. */
	int thread_status;
	bool left_well; /* Its first thread did, at least. */
	bool has_children, told;
};

struct roster {
	/* For the caller to set. */
	void (*on_death)(const struct death *death, void *data);
	void *data;
	int64_t status_wait_ns; /* For the status of one that has gone. */
	bool traced;		/* Every death is brought to us, with more than a zombie shows. */

	struct roster_entry *entries; /* By pid. Adding one moves the others. */
	size_t count;
	int epoll_fd, pidfd_limit;
	bool overflowed; /* One was left out for ROSTER_MAX. */
	int64_t last_birth_ns;
	unsigned int churn;   /* How many have come and gone well, with no pause and no crash. */
	unsigned int changes; /* To the list of the living. */
};

void roster_open(struct roster *roster);
void roster_close(struct roster *roster);

struct roster_entry *roster_find(const struct roster *roster, pid_t pid);

/* Takes the place of an earlier owner of @pid. NULL if the roster is full. */
struct roster_entry *roster_add(struct roster *roster, pid_t pid, int64_t born_ns);

/* Lists @process, if it is not listed, and takes over @pidfd, which may be negative. */
void roster_admit(struct roster *roster, const struct process *process, int pidfd);

/* Whether /proc still shows it. */
bool roster_read(const struct roster_entry *entry, struct process *ret);

void roster_set_parent(struct roster *roster, struct roster_entry *entry, pid_t parent);
void roster_rename(struct roster_entry *entry, const char *name);

/*
 * Tells of the death, unless that has been done: but one that passed for a success when its first
 * thread left may yet turn out a failure. @fault may be NULL.
 */
void roster_end(struct roster *roster, struct roster_entry *entry, int64_t at_ns, int status,
		const struct fault *fault);

/* Finds those whose pidfds say that they have ended. */
void roster_hear(struct roster *roster);

/* Keeps names fresh, gives up on statuses that will not come, and forgets the dead. */
void roster_tidy(struct roster *roster, int64_t now_ns);

/* Until when a status may yet come for one that has gone, or 0. */
int64_t roster_awaits_ns(const struct roster *roster);

/* Tells of all that have gone, with or without a status. */
void roster_settle(struct roster *roster);

/* Oldest pid first. */
void roster_list_living(const struct roster *roster, struct process_list *ret);
