/* Follows a /dev/shm while a job runs: how full it gets, and which segments are the job's. */
#pragma once

#include "base/pace.h"
#include "shm/gauge.h"
#include "shm/segments.h"

/* The processes for whose sake it is watched. */
struct shm_job {
	bool (*includes)(pid_t pid, void *data);
	void (*list_living)(struct process_list *list, void *data);
	/* Finds the newest of them. With NULL, nobody looks for what they have open or mapped. */
	void (*catch_up)(void *data);
	void *data;
};

struct shm_watch {
	struct segments segments;
	struct shm_gauge gauge;
	struct shm_job job;

	bool borrowed; /* Pids that we cannot see may be the same as the job's. */
	bool armed;
	bool any_maker_unheard;
	int notify_fd, notify_id;
	int64_t listed_stamp_ns; /* Without inotify: when the directory had last changed. */
	int64_t stirred_ns, rest_until_ns, look_ns;
	int64_t sight_ns, sight_gap_ns, sight_rest_until_ns;
	struct pace pace, sight_pace;
};

/* Takes over @dir_fd. If that is of no use, it sees nothing. */
void shm_watch_open(struct shm_watch *watch, int dir_fd, struct shm_job job);
void shm_watch_close(struct shm_watch *watch);

/* Comes before the job runs. What is there by now, and not yet tied, is not the job's. */
void shm_watch_begin(struct shm_watch *watch);

/* Does what is due, and with @ready what its descriptor has to say. */
void shm_watch_advance(struct shm_watch *watch, bool ready);

/* Reads the room and the new files now. It does not catch up, so on_death may call it. */
void shm_watch_glance(struct shm_watch *watch);

/* Finds all that can be found now, as before the job's processes are ended. */
void shm_watch_catch_up(struct shm_watch *watch);

/* What to poll, and when to advance at the latest. */
int64_t shm_watch_prepare(const struct shm_watch *watch, struct pollfd *ret);
