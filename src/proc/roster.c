#include "proc/roster.h"

#include <signal.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/scoped.h"
#include "base/text.h"
#include "proc/remains.h"

#define LINGER_NS (2 * SEC)
#define PAUSE_NS (100 * MSEC)
#define SPARE_FDS 128

void roster_open(struct roster *roster)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
	roster->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	roster->pidfd_limit =
		(limit.rlim_cur < ROSTER_MAX ? (int)limit.rlim_cur : ROSTER_MAX) - SPARE_FDS;
}

static void let_go(const struct roster *roster, struct roster_entry *entry)
{
	/* A helper that we have just forked may hold a copy, which would keep it in the set. */
	if (entry->pidfd >= 0)
		epoll_ctl(roster->epoll_fd, EPOLL_CTL_DEL, entry->pidfd, NULL);
	close_fd(&entry->pidfd);
}

void roster_close(struct roster *roster)
{
	while (roster->count)
		close_fd(&roster->entries[--roster->count].pidfd);
	free(take_ptr(&roster->entries));
	close_fd(&roster->epoll_fd);
}

static int compare_pid(const void *key, const void *item)
{
	return *(const pid_t *)key - ((const struct roster_entry *)item)->ref.pid;
}

struct roster_entry *roster_find(const struct roster *roster, pid_t pid)
{
	size_t at;

	return array_find(roster->entries, roster->count, &pid, compare_pid, &at)
		       ? &roster->entries[at]
		       : NULL;
}

struct roster_entry *roster_add(struct roster *roster, pid_t pid, int64_t born_ns)
{
	struct roster_entry *entry = roster_find(roster, pid);
	size_t at;

	if (entry)
		let_go(roster, entry);
	else if (roster->count == ROSTER_MAX)
		roster->overflowed = true;
	else if (!array_find(roster->entries, roster->count, &pid, compare_pid, &at))
		entry = array_insert(&roster->entries, &roster->count, at);
	if (!entry)
		return NULL;

	if (clock_now_ns() - roster->last_birth_ns > PAUSE_NS)
		roster->churn = 0;
	roster->last_birth_ns = clock_now_ns();
	*entry = (struct roster_entry){
		.ref.pid = pid,
		.pidfd = -1,
		.born_ns = born_ns,
		.due_ns = roster->last_birth_ns + MSEC,
	};
	return entry;
}

static bool has_gone(const struct roster_entry *entry)
{
	return kill(entry->ref.pid, 0) < 0 && errno == ESRCH;
}

static bool is_entry_of(const struct roster_entry *entry, const struct process *process)
{
	return !entry->ref.start_ticks || process_same(entry->ref, process->ref);
}

void roster_set_parent(struct roster *roster, struct roster_entry *entry, pid_t parent)
{
	struct roster_entry *above = roster_find(roster, parent);

	entry->parent = parent;
	if (above)
		above->has_children = true;
}

static void update(struct roster *roster, struct roster_entry *entry, const struct process *process)
{
	roster->changes += !entry->ref.start_ticks;
	entry->ref = process->ref;
	text_set(entry->name, process->name);
	roster_set_parent(roster, entry, process->parent);
}

void roster_admit(struct roster *roster, const struct process *process, int pidfd)
{
	struct epoll_event wish = { EPOLLIN | EPOLLONESHOT, { .u32 = (uint32_t)process->ref.pid } };
	struct roster_entry *entry = roster_find(roster, process->ref.pid);
	scoped_fd int fd = pidfd;

	if (!entry || !is_entry_of(entry, process))
		entry = roster_add(roster, process->ref.pid,
				   clock_now_ns() - later(0, process_age_ns(process->ref)));
	if (!entry || entry->ended_ns)
		return;
	update(roster, entry, process);
	if (entry->pidfd < 0 && fd >= 0 && fd < roster->pidfd_limit &&
	    epoll_ctl(roster->epoll_fd, EPOLL_CTL_ADD, fd, &wish) == 0)
		entry->pidfd = take_fd(&fd);
}

bool roster_read(const struct roster_entry *entry, struct process *ret)
{
	/* In a storm of short programs most have gone, which /proc takes far longer to say. */
	if (has_gone(entry))
		return false;
	return process_read(entry->ref.pid, ret) == 0 && is_entry_of(entry, ret);
}

void roster_rename(struct roster_entry *entry, const char *name)
{
	struct process process;

	if (!*name && roster_read(entry, &process))
		name = process.name;
	text_set(entry->name, name);
}

/* News of a death can be overtaken by that of the parent who reaped it, and failed for it. */
static void backdate_children(struct roster *roster, const struct roster_entry *parent)
{
	for (size_t i = 0; parent->has_children && i < roster->count; i++) {
		struct roster_entry *child = &roster->entries[i];

		if (child->parent != parent->ref.pid || child->told || !has_gone(child))
			continue;
		child->ended_ns = earlier(child->ended_ns ?: NEVER, parent->ended_ns - 1);
		child->due_ns = clock_after(roster->status_wait_ns);
	}
}

static void tell(struct roster *roster, struct roster_entry *entry, struct death death)
{
	entry->ended_ns = entry->ended_ns ?: death.at_ns;
	entry->due_ns = clock_after(LINGER_NS);
	entry->told = true;
	entry->left_well &= !death.status;
	let_go(roster, entry);
	backdate_children(roster, entry);
	roster->changes += entry->ref.start_ticks != 0;
	if (WIFSIGNALED(death.status))
		roster->churn = 0;
	else if (!death.status && entry->ended_ns - entry->born_ns < PAUSE_NS)
		roster->churn++;

	death.pid = entry->ref.pid;
	death.born_ns = entry->born_ns;
	death.at_ns = entry->ended_ns;
	text_set(death.name, entry->name);
	roster->on_death(&death, roster->data);
}

void roster_end(struct roster *roster, struct roster_entry *entry, int64_t at_ns, int status,
		const struct fault *fault)
{
	if (entry->told && entry->left_well && status) {
		entry->told = false;
		entry->ended_ns = 0;
	}
	if (!entry->told)
		tell(roster, entry,
		     (struct death){ .at_ns = at_ns,
				     .status_known = true,
				     .status = status,
				     .fault = fault ? *fault : (struct fault){ 0 } });
}

/* For one that has ended. Returns whether its status was found. */
static bool examine(struct roster *roster, struct roster_entry *entry)
{
	struct process zombie;
	int status = 0;

	entry->ended_ns = entry->ended_ns ?: clock_now_ns();
	if (remains_read_zombie(entry->ref, &zombie, &status) == 0) {
		text_set(entry->name, zombie.name);
	} else if (remains_read_pidfd(entry->pidfd, &status) < 0 && !entry->left_well) {
		entry->due_ns = clock_after(roster->status_wait_ns);
		return false;
	}
	roster_end(roster, entry, entry->ended_ns, status, NULL);
	return true;
}

static void settle(struct roster *roster, struct roster_entry *entry)
{
	if (!examine(roster, entry))
		tell(roster, entry, (struct death){ 0 });
}

void roster_hear(struct roster *roster)
{
	struct epoll_event ready[64];

	/* They come in the order in which they ended. */
	for (int count; (count = epoll_wait(roster->epoll_fd, ready, ARRAY_SIZE(ready), 0)) > 0;) {
		for (int i = 0; i < count; i++) {
			struct roster_entry *entry = roster_find(roster, (pid_t)ready[i].data.u32);

			if (entry && entry->pidfd >= 0 && !entry->told)
				(void)examine(roster, entry);
		}
	}
}

/* Returns whether to keep it. */
static bool revisit(struct roster *roster, struct roster_entry *entry, int64_t now_ns)
{
	struct process process;
	bool there = roster_read(entry, &process);

	if (entry->told) {
		/* Its zombie must not be found, and told of, a second time. */
		entry->due_ns = now_ns + LINGER_NS;
		return there && process.ended;
	}
	if (entry->ended_ns) {
		settle(roster, entry);
		return true;
	}

	/* A process mostly takes its name while it is young. */
	entry->due_ns =
		now_ns + between(MSEC, now_ns - entry->born_ns, entry->pidfd < 0 ? SEC : 60 * SEC);
	if (there)
		update(roster, entry, &process);
	if (!roster->traced && entry->pidfd < 0 && (!there || process.ended))
		(void)examine(roster, entry);
	return true;
}

void roster_tidy(struct roster *roster, int64_t now_ns)
{
	for (size_t i = 0; i < roster->count; i++)
		if (now_ns >= roster->entries[i].due_ns &&
		    !revisit(roster, &roster->entries[i], now_ns))
			roster->entries[i].due_ns = 0;

	/* Apart, so that the roster is whole while a death is being told. */
	size_t kept = 0;

	for (size_t i = 0; i < roster->count; i++)
		if (roster->entries[i].due_ns)
			roster->entries[kept++] = roster->entries[i];
	roster->count = kept;
}

static bool is_awaited(const struct roster_entry *entry)
{
	return entry->ended_ns && !entry->told;
}

int64_t roster_awaits_ns(const struct roster *roster)
{
	int64_t until_ns = 0;

	for (size_t i = 0; i < roster->count; i++)
		if (is_awaited(&roster->entries[i]))
			until_ns = later(until_ns, roster->entries[i].due_ns);
	return until_ns;
}

void roster_settle(struct roster *roster)
{
	for (size_t i = 0; i < roster->count; i++)
		if (is_awaited(&roster->entries[i]))
			settle(roster, &roster->entries[i]);
}

void roster_list_living(const struct roster *roster, struct process_list *ret)
{
	*ret = (struct process_list){ 0 };
	for (size_t i = 0; i < roster->count; i++)
		if (!roster->entries[i].ended_ns)
			(void)process_list_add(ret, roster->entries[i].ref);
}
