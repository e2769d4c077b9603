#include "shm/watch.h"

#include <limits.h>
#include <string.h>
#include <sys/inotify.h>

#include "base/file.h"
#include "base/scoped.h"
#include "shm/complaint.h"
#include "shm/names.h"

/* To close an inotify descriptor takes milliseconds, which the briefest jobs are spared. */
#define ARM_NS (5 * MSEC)
/*
 * To free a watch takes the kernel two grace periods, and close() waits for the second. They are
 * short unless they meet, so the first is given this long to pass.
 */
#define GRACE_NS (MSEC / 5)
#define IDLE_NS (100 * MSEC)
#define STIRRED_NS (500 * MSEC)
#define SIGHT_GAP_MOST_NS (10 * SEC)
#define BATCHES_MAX 64
#define EVENTS (IN_CREATE | IN_DELETE | IN_MODIFY | IN_MOVE)

static void read_room(struct shm_watch *watch)
{
	struct shm_space space;

	if (shm_read_space(watch->segments.dir_fd, &space) == 0 &&
	    shm_gauge_add(&watch->gauge, clock_now_ns(), space))
		watch->stirred_ns = clock_now_ns();
}

void shm_watch_open(struct shm_watch *watch, int dir_fd, struct shm_job job)
{
	*watch = (struct shm_watch){
		.job = job,
		.notify_fd = -1,
		.look_ns = NEVER,
		.sight_ns = NEVER,
	};
	(void)segments_open(&watch->segments, dir_fd);
}

void shm_watch_begin(struct shm_watch *watch)
{
	if (segments_draw_line(&watch->segments) < 0) {
		segments_close(&watch->segments);
		return;
	}
	watch->borrowed = shm_is_borrowed(watch->segments.dir_fd);
	read_room(watch);
	watch->look_ns = clock_after(ARM_NS);
}

void shm_watch_close(struct shm_watch *watch)
{
	if (watch->notify_fd >= 0 && inotify_rm_watch(watch->notify_fd, watch->notify_id) == 0)
		clock_poll(NULL, 0, clock_after(GRACE_NS));
	close_fd(&watch->notify_fd);
	segments_close(&watch->segments);
}

/* A worker may have come, made a segment and gone since we last heard of the job. */
static void find_newcomers(struct shm_watch *watch)
{
	struct segments *segments = &watch->segments;

	if (!watch->job.catch_up)
		return;
	watch->job.catch_up(watch->job.data);
	for (size_t i = 0; watch->any_maker_unheard && i < segments->count; i++) {
		struct segment *segment = &segments->items[i];

		if (segment->maker_unheard && segment->tie == TIE_NONE &&
		    watch->job.includes(shm_maker_of(segment->name), watch->job.data))
			segments_tie(segments, segment, TIE_NAME);
		segment->maker_unheard = false;
	}
	watch->any_maker_unheard = false;
}

static enum tie tie_by_name(const struct shm_watch *watch, pid_t maker)
{
	struct process process;

	if (!maker)
		return TIE_NONE;
	if (watch->job.includes(maker, watch->job.data))
		return TIE_NAME;
	return process_read(maker, &process) == -ESRCH ? TIE_NONE : TIE_FOREIGN;
}

static void judge(struct shm_watch *watch, struct segment *segment, enum tie tie)
{
	segments_tie(&watch->segments, segment,
		     tie == TIE_NAME && watch->borrowed ? TIE_NONE : tie);
	segment->maker_unheard = tie == TIE_NONE && !watch->borrowed && shm_maker_of(segment->name);
	watch->any_maker_unheard |= segment->maker_unheard;
	if (segment->tie == TIE_NONE && watch->job.catch_up) {
		watch->sight_gap_ns = MSEC;
		watch->sight_ns = earlier(watch->sight_ns, clock_now_ns());
	}
}

static void hear_complaint(struct shm_watch *watch, const struct complaint *complaint)
{
	if (tie_by_name(watch, complaint->pid) != TIE_FOREIGN)
		shm_gauge_add_complaint(&watch->gauge, clock_now_ns(), complaint->wanted_bytes);
}

/* @events are inotify's, or 0. */
static void see_name(struct shm_watch *watch, const char *name, uint32_t events)
{
	struct shm_gauge *gauge = &watch->gauge;
	int64_t now_ns = clock_now_ns();
	pid_t maker = shm_maker_of(name);
	struct complaint complaint;
	struct stat status;

	if (complaint_parse(name, &complaint)) {
		if (events & IN_CREATE)
			hear_complaint(watch, &complaint);
		return;
	}

	struct segment *segment = segments_look_at(&watch->segments, name, &status);

	if (!segment && (status.st_ino || !(events & (IN_CREATE | IN_MODIFY))))
		return;

	/* Only at its birth: later the number may have passed to a process of the job. */
	enum tie tie = segment && segment->judged ? segment->tie : tie_by_name(watch, maker);

	if (segment && !segment->judged)
		judge(watch, segment, tie);
	if (tie == TIE_FOREIGN)
		return;
	gauge->touched_ns = now_ns;
	if (segment) {
		if (status.st_size < segment->size_bytes)
			gauge->cut_ns = now_ns;
		segment->size_bytes = status.st_size;
		shm_gauge_add_wish(
			gauge, now_ns,
			minus_or_zero((uint64_t)status.st_size, file_allocated_bytes(&status)));
	} else if (tie == TIE_NAME) {
		gauge->glimpse_ns = now_ns;
		gauge->glimpse_pid = maker;
	}
}

static void list_all(struct shm_watch *watch)
{
	struct segments *segments = &watch->segments;
	scoped_dir DIR *dir = file_open_dir(segments->dir_fd, ".");
	char name[NAME_MAX + 1];

	for (size_t i = segments->count; i--;) {
		text_set(name, segments->items[i].name);
		see_name(watch, name, 0);
	}
	for (const char *entry; dir && (entry = file_next(dir));)
		see_name(watch, entry, 0);
}

static void list_if_changed(struct shm_watch *watch)
{
	struct stat status;

	if (fstat(watch->segments.dir_fd, &status) < 0)
		return;

	int64_t stamp_ns = clock_from_timespec(status.st_ctim);

	/* The stamp is coarse, so a fresh one may stand for a later change too. */
	if (stamp_ns != watch->listed_stamp_ns || clock_wall_ns() - stamp_ns < STIRRED_NS) {
		watch->listed_stamp_ns = stamp_ns;
		list_all(watch);
	}
}

static void read_events(struct shm_watch *watch)
{
	_Alignas(struct inotify_event) char buffer[8192];

	for (int i = 0; i < BATCHES_MAX; i++) {
		ssize_t length = read(watch->notify_fd, buffer, sizeof(buffer));

		if (length <= 0)
			return;
		watch->stirred_ns = clock_now_ns();
		for (const struct inotify_event *event = (void *)buffer;
		     (const char *)event < buffer + length;
		     event = (const void *)(event->name + event->len)) {
			if (event->mask & IN_Q_OVERFLOW)
				list_all(watch);
			else if (event->len)
				see_name(watch, event->name, event->mask);
		}
	}
	/* There may be no later look to read the rest. */
	list_all(watch);
}

static void arm(struct shm_watch *watch)
{
	char path[32];

	text_format(path, "/proc/self/fd/%d", watch->segments.dir_fd);
	watch->armed = true;
	watch->notify_fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
	watch->notify_id = inotify_add_watch(watch->notify_fd, path, EVENTS);
	if (watch->notify_id < 0)
		close_fd(&watch->notify_fd);
	list_all(watch);
}

static void find_users(struct shm_watch *watch)
{
	scoped(process_list_clear) struct process_list living = { 0 };
	struct shm_gauge *gauge = &watch->gauge;
	struct shm_users users;

	watch->job.list_living(&living, watch->job.data);
	gauge->users_of_bytes = gauge->space.used_bytes;
	shm_find_users(watch->segments.dir_fd, &living, &users);
	shm_gauge_add_wish(gauge, clock_now_ns(), users.unfilled_bytes);
	if (users.count)
		gauge->users = users;
}

void shm_watch_glance(struct shm_watch *watch)
{
	if (watch->segments.dir_fd < 0)
		return;
	read_room(watch);
	if (watch->notify_fd >= 0)
		read_events(watch);
	else
		list_if_changed(watch);
	if (shm_gauge_wants_users(&watch->gauge))
		find_users(watch);
}

/* Returns how many are still nobody's. */
static size_t tie_held(struct segments *segments, const struct holdings *holdings)
{
	size_t open = 0;

	for (size_t i = 0; i < segments->count; i++) {
		struct segment *segment = &segments->items[i];

		if (segment->tie == TIE_NONE && holdings_include(holdings, segment->inode))
			segments_tie(segments, segment, TIE_SIGHT);
		open += segment->tie == TIE_NONE;
	}
	return open;
}

/* Those that stay nobody's are mostly a neighbour's, so we look for them ever less often. */
static void sight(struct shm_watch *watch)
{
	scoped(process_list_clear) struct process_list living = { 0 };
	size_t open = tie_held(&watch->segments, &(struct holdings){ 0 });
	int64_t start_ns = pace_start_ns();

	watch->job.list_living(&living, watch->job.data);
	for (size_t i = 0; open && i < living.count; i++) {
		scoped(holdings_clear) struct holdings holdings = { 0 };

		holdings_read(living.refs[i].pid, watch->segments.device, &holdings);
		open = tie_held(&watch->segments, &holdings);
	}
	watch->sight_rest_until_ns = pace_finish(&watch->sight_pace, start_ns, 0);
	watch->sight_ns = NEVER;
	if (open && watch->sight_gap_ns < SIGHT_GAP_MOST_NS) {
		watch->sight_ns = clock_after(watch->sight_gap_ns);
		watch->sight_gap_ns *= 2;
	}
}

void shm_watch_catch_up(struct shm_watch *watch)
{
	if (watch->segments.dir_fd < 0)
		return;
	find_newcomers(watch);
	shm_watch_glance(watch);
	sight(watch);
}

static int64_t next_sight_ns(const struct shm_watch *watch)
{
	return later(watch->sight_ns, watch->sight_rest_until_ns);
}

/* A segment can be filled without an event, so the less room there is, the sooner we look. */
static int64_t next_look_ns(const struct shm_watch *watch, int64_t now_ns)
{
	int64_t gap_ns = later(MSEC, shm_gauge_interval_ns(&watch->gauge));

	if (now_ns - watch->stirred_ns < STIRRED_NS)
		return gap_ns < IDLE_NS ? now_ns + gap_ns : next_beat(now_ns, IDLE_NS);
	return next_beat(now_ns,
			 gap_ns < SLOW_BEAT_NS || watch->notify_fd < 0 ? IDLE_NS : SLOW_BEAT_NS);
}

void shm_watch_advance(struct shm_watch *watch, bool ready)
{
	int64_t now_ns = clock_now_ns();

	if (ready || now_ns >= watch->look_ns) {
		int64_t start_ns = pace_start_ns();

		if (ready)
			find_newcomers(watch);
		if (!watch->armed)
			arm(watch);
		shm_watch_glance(watch);
		/* At once, before the number can pass to a process of the job. */
		if (watch->any_maker_unheard)
			find_newcomers(watch);
		watch->rest_until_ns = pace_finish(&watch->pace, start_ns, ready ? MSEC / 4 : 0);
		watch->look_ns = later(watch->rest_until_ns, next_look_ns(watch, now_ns));
	}
	if (clock_now_ns() >= next_sight_ns(watch)) {
		find_newcomers(watch);
		sight(watch);
	}
}

int64_t shm_watch_prepare(const struct shm_watch *watch, struct pollfd *ret)
{
	bool resting = clock_now_ns() < watch->rest_until_ns;

	*ret = (struct pollfd){ resting ? -1 : watch->notify_fd, POLLIN, 0 };
	return earlier(resting ? watch->rest_until_ns : watch->look_ns, next_sight_ns(watch));
}
