/* Groups of workers, their deaths, and the evidence of why. One thread at a time may use it. */
#pragma once

#include "job/event.h"
#include "proc/oom.h"
#include "shm/watch.h"
#include "workers/ward.h"

#define WATCHDOG_FDS 2

/* A death, and the evidence as it stood then. */
struct obituary {
	uint64_t group;
	struct death death;
	struct oom_evidence oom;
	struct shm_gauge shm;
};

struct watched {
	struct ward ward;
	bool settled; /* It has ended. It stays listed while it has a zombie, to be told of once. */
	uint64_t news; /* Its place among the unread deaths, or 0. */
	struct obituary obituary;
};

struct watchdog {
	struct watched *workers;
	size_t count, unread;
	uint64_t *groups;
	size_t group_count;
	uint64_t deaths;

	int epoll_fd;
	struct shm_watch shm;
	struct oom_watch oom;
	int64_t beat_ns;
	bool must_poll; /* Some worker has no pidfd to tell of its end, or its status is overdue. */
	int64_t poll_ns;
	struct pace pace;
};

/* @watchdog must not move. It is to be closed in any case. */
int watchdog_open(struct watchdog *watchdog);
void watchdog_close(struct watchdog *watchdog);

int watchdog_add(struct watchdog *watchdog, uint64_t group, const pid_t *pids, size_t count,
		 struct error *error);
int watchdog_forget(struct watchdog *watchdog, uint64_t group);

/* Finds all that have ended by now. */
void watchdog_hear(struct watchdog *watchdog);

/* The one whose unread death was the earliest, or NULL. */
struct watched *watchdog_first_unread(const struct watchdog *watchdog);
void watchdog_mark_read(struct watchdog *watchdog, struct watched *worker);

/* What to poll, and when to advance at the latest. */
int64_t watchdog_prepare(const struct watchdog *watchdog, struct pollfd ret[WATCHDOG_FDS]);
void watchdog_advance(struct watchdog *watchdog, const struct pollfd fds[WATCHDOG_FDS]);

/* It may look up the names of users. */
void obituary_to_event(const struct obituary *obituary, struct event *ret);
