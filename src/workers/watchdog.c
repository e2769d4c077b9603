#include "workers/watchdog.h"

#include <sys/epoll.h>
#include <sys/wait.h>

#include "base/array.h"
#include "base/scoped.h"
#include "job/diagnosis.h"

#define POLL_NS (20 * MSEC)
#define BEAT_NS SEC
/* A process mostly takes its name while it is young. */
#define YOUTH_NS (60 * SEC)

static struct watched *find_living(const struct watchdog *watchdog, pid_t pid)
{
	for (size_t i = 0; i < watchdog->count; i++)
		if (watchdog->workers[i].ward.ref.pid == pid && !watchdog->workers[i].settled)
			return &watchdog->workers[i];
	return NULL;
}

static bool includes(pid_t pid, void *watchdog)
{
	struct process process;

	return find_living(watchdog, pid) || pid == getpid() ||
	       (process_read(pid, &process) == 0 && tree_is_below_us(&process));
}

static void list_living(struct process_list *list, void *data)
{
	const struct watchdog *watchdog = data;

	for (size_t i = 0; i < watchdog->count; i++)
		if (!watchdog->workers[i].ward.death.at_ns)
			(void)process_list_add(list, watchdog->workers[i].ward.ref);
}

int watchdog_open(struct watchdog *watchdog)
{
	struct shm_job job = { .includes = includes, .list_living = list_living, .data = watchdog };

	*watchdog = (struct watchdog){ .epoll_fd = epoll_create1(EPOLL_CLOEXEC) };

	int r = watchdog->epoll_fd < 0 ? -errno : 0;

	oom_open(&watchdog->oom);
	shm_watch_open(&watchdog->shm, shm_open_dir(0), job);
	shm_watch_begin(&watchdog->shm);
	/* Now, since the caller may fork at once. */
	if (watchdog->shm.segments.dir_fd >= 0)
		shm_watch_advance(&watchdog->shm, true);
	return r;
}

void watchdog_close(struct watchdog *watchdog)
{
	while (watchdog->count)
		close_fd(&watchdog->workers[--watchdog->count].ward.pidfd);
	free(take_ptr(&watchdog->workers));
	free(take_ptr(&watchdog->groups));
	close_fd(&watchdog->epoll_fd);
	shm_watch_close(&watchdog->shm);
	oom_close(&watchdog->oom);
}

static void let_go(const struct watchdog *watchdog, struct ward *ward)
{
	/* Later workers have copies, which would keep it in the set. */
	if (ward->pidfd >= 0)
		epoll_ctl(watchdog->epoll_fd, EPOLL_CTL_DEL, ward->pidfd, NULL);
	close_fd(&ward->pidfd);
}

static void drop(struct watchdog *watchdog, size_t at)
{
	watchdog->unread -= watchdog->workers[at].news != 0;
	let_go(watchdog, &watchdog->workers[at].ward);
	watchdog->workers[at] = watchdog->workers[--watchdog->count];
}

static void examine(struct watchdog *watchdog, struct watched *worker)
{
	const struct death *death = &worker->ward.death;
	struct obituary *obituary = &worker->obituary;

	if (!ward_examine(&worker->ward)) {
		watchdog->must_poll |= worker->ward.pidfd < 0 || death->at_ns;
		return;
	}
	if (!death->status_known || death->status) {
		shm_watch_glance(&watchdog->shm);
		obituary->death = *death;
		obituary->shm = watchdog->shm.gauge;
		if (death_may_be_oom(death))
			oom_inquire(&watchdog->oom, death->pid, death->born_ns, death->status_known,
				    &obituary->oom);
		worker->news = ++watchdog->deaths;
		watchdog->unread++;
	}
	worker->settled = true;
	let_go(watchdog, &worker->ward);
}

static void hear_pidfds(struct watchdog *watchdog)
{
	struct epoll_event ready[64];

	/* They come in the order in which they ended. */
	for (int count;
	     (count = epoll_wait(watchdog->epoll_fd, ready, ARRAY_SIZE(ready), 0)) > 0;) {
		for (int i = 0; i < count; i++) {
			struct watched *worker = find_living(watchdog, (pid_t)ready[i].data.u32);

			if (worker)
				examine(watchdog, worker);
		}
	}
}

static void poll_the_rest(struct watchdog *watchdog)
{
	watchdog->must_poll = false;
	for (size_t i = 0; i < watchdog->count; i++) {
		struct watched *worker = &watchdog->workers[i];

		if (!worker->settled && (worker->ward.pidfd < 0 || worker->ward.death.at_ns))
			examine(watchdog, worker);
	}
}

void watchdog_hear(struct watchdog *watchdog)
{
	hear_pidfds(watchdog);
	if (watchdog->must_poll)
		poll_the_rest(watchdog);
}

static size_t find_group(const struct watchdog *watchdog, uint64_t group)
{
	size_t at = 0;

	while (at < watchdog->group_count && watchdog->groups[at] != group)
		at++;
	return at;
}

static int admit(struct watchdog *watchdog, uint64_t group, pid_t pid, struct error *error)
{
	struct epoll_event wish = { EPOLLIN | EPOLLONESHOT, { .u32 = (uint32_t)pid } };

	if (pid <= 0)
		return error_set(error, -EINVAL, "cannot watch %d, which is not a pid", pid);
	for (size_t i = 0; i < watchdog->count; i++) {
		const struct watched *other = &watchdog->workers[i];

		if (other->ward.ref.pid == pid && (!other->settled || ward_is_there(&other->ward)))
			return error_set(error, -EEXIST, "pid %d is watched already", pid);
	}

	struct watched *worker = array_push(&watchdog->workers, &watchdog->count);

	if (!worker)
		return error_set(error, -ENOMEM, "out of memory");
	worker->ward.pidfd = -1;
	worker->obituary.group = group;

	int r = ward_open(pid, error, &worker->ward);

	if (r == 0 && epoll_ctl(watchdog->epoll_fd, EPOLL_CTL_ADD, worker->ward.pidfd, &wish) < 0) {
		close_fd(&worker->ward.pidfd);
		watchdog->must_poll = true;
	}
	return r;
}

int watchdog_add(struct watchdog *watchdog, uint64_t group, const pid_t *pids, size_t count,
		 struct error *error)
{
	size_t at = find_group(watchdog, group);
	int r = 0;

	/* Their pids may have passed to the newcomers. */
	watchdog_hear(watchdog);
	for (size_t i = watchdog->count; i--;)
		if (watchdog->workers[i].settled && !watchdog->workers[i].news &&
		    !ward_is_there(&watchdog->workers[i].ward))
			drop(watchdog, i);

	size_t before = watchdog->count;

	for (size_t i = 0; r == 0 && i < count; i++)
		r = admit(watchdog, group, pids[i], error);
	if (r == 0 && at == watchdog->group_count &&
	    !array_push(&watchdog->groups, &watchdog->group_count))
		r = error_set(error, -ENOMEM, "out of memory");
	while (r < 0 && watchdog->count > before)
		drop(watchdog, watchdog->count - 1);
	if (r < 0)
		return r;
	watchdog->groups[at] = group;
	watchdog_hear(watchdog);
	return 0;
}

int watchdog_forget(struct watchdog *watchdog, uint64_t group)
{
	size_t at = find_group(watchdog, group);

	if (at == watchdog->group_count)
		return -ENOENT;
	array_remove(watchdog->groups, &watchdog->group_count, at);
	for (size_t i = watchdog->count; i--;)
		if (watchdog->workers[i].obituary.group == group)
			drop(watchdog, i);
	return 0;
}

struct watched *watchdog_first_unread(const struct watchdog *watchdog)
{
	struct watched *first = NULL;

	for (size_t i = 0; watchdog->unread && i < watchdog->count; i++)
		if (watchdog->workers[i].news &&
		    (!first || watchdog->workers[i].news < first->news))
			first = &watchdog->workers[i];
	return first;
}

void watchdog_mark_read(struct watchdog *watchdog, struct watched *worker)
{
	worker->news = 0;
	watchdog->unread--;
}

int64_t watchdog_prepare(const struct watchdog *watchdog, struct pollfd ret[WATCHDOG_FDS])
{
	ret[0] = (struct pollfd){ watchdog->epoll_fd, POLLIN, 0 };
	return earlier(shm_watch_prepare(&watchdog->shm, &ret[1]),
		       earlier(watchdog->beat_ns, watchdog->must_poll ? watchdog->poll_ns : NEVER));
}

static void beat(struct watchdog *watchdog, int64_t now_ns)
{
	oom_count(&watchdog->oom);
	for (size_t i = 0; i < watchdog->count; i++) {
		struct watched *worker = &watchdog->workers[i];

		if (!worker->settled && now_ns - worker->ward.death.born_ns < YOUTH_NS)
			examine(watchdog, worker);
	}
	watchdog->beat_ns = next_beat(now_ns, BEAT_NS);
}

void watchdog_advance(struct watchdog *watchdog, const struct pollfd fds[WATCHDOG_FDS])
{
	int64_t now_ns = clock_now_ns();

	if (fds[0].revents)
		hear_pidfds(watchdog);
	if (watchdog->must_poll && now_ns >= watchdog->poll_ns) {
		int64_t start_ns = pace_start_ns();

		poll_the_rest(watchdog);
		watchdog->poll_ns = pace_finish(&watchdog->pace, start_ns, POLL_NS);
	}
	if (now_ns >= watchdog->beat_ns)
		beat(watchdog, now_ns);
	shm_watch_advance(&watchdog->shm, fds[1].revents);
}

void obituary_to_event(const struct obituary *obituary, struct event *ret)
{
	const struct death *death = &obituary->death;
	struct evidence evidence = {
		.death = death, .oom = &obituary->oom, .shm = &obituary->shm, .for_loader = true
	};
	struct diagnosis diagnosis;

	diagnose_worker(&evidence, &diagnosis);
	*ret = diagnosis_to_event(death, &diagnosis, "worker", diagnosis.text);
}
