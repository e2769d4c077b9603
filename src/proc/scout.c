#include "proc/scout.h"

#include <fcntl.h>

#include "base/scoped.h"
#include "base/text.h"
#include "proc/connector.h"
#include "proc/tracer.h"

/* Births come in bursts, so the looks are close together after one and then thin out. */
#define LOOK_LEAST_NS (2 * MSEC)
#define LOOK_MOST_NS (50 * MSEC)
/* The connector tells of the whole machine, which is read in batches. */
#define OWN_NEWS_REST_NS MSEC
#define OTHER_NEWS_REST_NS (10 * MSEC)
#define NOTICES_MAX 4096
/* Beyond this many new pids, to walk the tree is cheaper. */
#define PIDS_MAX 4096

static pid_t read_last_pid(const struct scout *scout)
{
	char digits[16] = "";

	return pread(scout->last_pid_fd, digits, sizeof(digits) - 1, 0) > 0
		       ? (pid_t)strtol(digits, NULL, 10)
		       : 0;
}

void scout_open(struct scout *scout, pid_t first, int tracer_fd)
{
	struct process process;

	roster_open(&scout->roster);
	scout->traced = tracer_fd >= 0;
	scout->feed_fd = scout->traced ? tracer_fd : connector_open();
	scout->last_pid_fd = open("/proc/sys/kernel/ns_last_pid", O_RDONLY | O_CLOEXEC);
	scout->must_walk = !scout->traced;
	scout->look_ns = clock_after(LOOK_LEAST_NS);
	if (process_read(first, &process) == 0)
		roster_admit(&scout->roster, &process,
			     scout->traced ? -1 : process_open_pid(first));
	else
		(void)roster_add(&scout->roster, first, clock_now_ns());
}

void scout_close(struct scout *scout)
{
	if (!scout->traced)
		connector_close(&scout->feed_fd);
	close_fd(&scout->feed_fd);
	close_fd(&scout->last_pid_fd);
	roster_close(&scout->roster);
}

static bool take_birth(struct scout *scout, const struct notice *notice)
{
	struct entry *entry = roster_find(&scout->roster, notice->pid);
	const struct entry *parent = roster_find(&scout->roster, notice->parent);
	char name[sizeof(notice->name)];

	/* A look may have been quicker, and the tracer also says this when a stop is over. */
	if (entry && (!entry->ended_ns || entry->ended_ns > notice->at_ns))
		return true;
	if (!scout->traced && (!parent || (parent->ended_ns && parent->ended_ns < notice->at_ns)))
		return false;

	text_set(name, scout->traced ? notice->name : parent->name);
	entry = roster_add(&scout->roster, notice->pid, notice->at_ns);
	if (entry)
		text_set(entry->name, name);
	return true;
}

/* Returns whether it was about the tree. */
static bool take_notice(struct scout *scout, const struct notice *notice)
{
	struct entry *entry = roster_find(&scout->roster, notice->pid);

	scout->must_walk |= notice->kind == NOTICE_GAP;
	if (notice->kind == NOTICE_BIRTH)
		return take_birth(scout, notice);
	if (!entry && scout->traced)
		entry = roster_add(&scout->roster, notice->pid, notice->at_ns);
	if (!entry || entry->told)
		return false;

	if (notice->kind == NOTICE_NAME || *notice->name)
		roster_rename(entry, notice->name);
	if (notice->kind != NOTICE_END)
		return true;
	/* The connector speaks of one thread, and the others may yet crash. */
	if (notice->status == 0 && entry->pidfd >= 0 && !entry->ended_ns)
		entry->left_well = true;
	else
		roster_end(&scout->roster, entry, notice->at_ns, notice->status, &notice->fault);
	return true;
}

static void hear_feed(struct scout *scout)
{
	int64_t rest_ns = 0;
	struct notice notice;
	int r = 0;

	for (int i = 0; scout->feed_fd >= 0 && i < NOTICES_MAX; i++) {
		r = (scout->traced ? tracer_read : connector_read)(scout->feed_fd, &notice);
		if (r < 0)
			break;
		rest_ns = take_notice(scout, &notice) ? OWN_NEWS_REST_NS
						      : rest_ns ?: OTHER_NEWS_REST_NS;
	}
	if (rest_ns)
		scout->deaf_until_ns = clock_after(rest_ns);
	if (r == -EPIPE) {
		close_fd(&scout->feed_fd);
		scout->must_walk = true;
	}
}

static bool admit_walked(const struct process *process, void *data)
{
	struct scout *scout = data;
	const struct entry *entry = roster_find(&scout->roster, process->ref.pid);

	if (entry && entry->pidfd >= 0 && process_same(entry->ref, process->ref))
		return true;
	if (scout->is_helper(process->ref, scout->helper_data))
		return false;
	roster_admit(&scout->roster, process, process_open(process->ref));
	return true;
}

/* Fails if there are no pidfds, which alone tell a process from a thread at no cost. */
static int try_pid(struct scout *scout, pid_t pid)
{
	const struct entry *entry = roster_find(&scout->roster, pid);
	struct process process;

	if (entry && (entry->pidfd >= 0 || entry->ended_ns))
		return 0;

	scoped_fd int pidfd = process_open_pid(pid);

	if (pidfd < 0)
		return pidfd == -ESRCH || pidfd == -EINVAL || pidfd == -ENOENT ? 0 : pidfd;
	if (process_read(pid, &process) < 0)
		return 0;

	const struct entry *parent = roster_find(&scout->roster, process.parent);

	if (parent ? !parent->ended_ns
		   : process.parent == scout->root &&
			     !scout->is_helper(process.ref, scout->helper_data))
		roster_admit(&scout->roster, &process, take_fd(&pidfd));
	return 0;
}

static void look(struct scout *scout)
{
	/* Each pid is tried twice: a fork takes its number before it shows in /proc. */
	pid_t last = read_last_pid(scout), pid = scout->older_last_pid;
	bool walk = scout->must_walk || !last || last < scout->last_pid || last - pid > PIDS_MAX;

	while (!walk && pid < last)
		walk = try_pid(scout, ++pid) < 0;
	if (walk)
		(void)tree_walk(scout->root, admit_walked, scout);

	/* So is a walk, which misses those that change parents under it. */
	scout->must_walk = last < scout->last_pid || !scout->last_pid;
	scout->older_last_pid = scout->must_walk ? last : scout->last_pid;
	scout->last_pid = last;
}

static bool is_exact(const struct scout *scout)
{
	return scout->traced && scout->feed_fd >= 0;
}

static void hear(struct scout *scout)
{
	hear_feed(scout);
	roster_hear(&scout->roster);
}

void scout_catch_up(struct scout *scout)
{
	hear_feed(scout);
	if (!is_exact(scout))
		look(scout);
	hear(scout);
}

void scout_advance(struct scout *scout, const struct pollfd fds[SCOUT_FDS])
{
	int64_t now_ns = clock_now_ns();

	if (fds[0].revents || fds[1].revents || now_ns >= scout->look_ns)
		hear(scout);
	if (now_ns < scout->look_ns)
		return;

	int64_t start_ns = pace_start_ns();

	if (!is_exact(scout))
		look(scout);
	roster_tidy(&scout->roster, now_ns);

	int64_t quiet_ns = now_ns - scout->roster.last_birth_ns;

	scout->look_ns = pace_finish(&scout->pace, start_ns,
				     scout->feed_fd >= 0
					     ? LOOK_MOST_NS
					     : between(LOOK_LEAST_NS, quiet_ns / 16, LOOK_MOST_NS));
}

bool scout_recognises(const struct scout *scout, pid_t pid)
{
	scoped(process_list_clear) struct process_list lineage = { 0 };
	const struct entry *entry = roster_find(&scout->roster, pid);
	struct process process;

	if (entry && !entry->ended_ns)
		return true;
	if (process_read(pid, &process) < 0 || process.ended)
		return entry;

	/* It is younger than our last look, or has the pid of one that died. */
	(void)tree_lineage(&process, &lineage);
	for (size_t i = 1; i < lineage.count; i++)
		if (lineage.refs[i].pid == scout->root)
			return !scout->is_helper(lineage.refs[i - 1], scout->helper_data);
	return false;
}

void scout_see_zombie(struct scout *scout, pid_t pid, int status)
{
	struct process zombie = { .ref.pid = pid };

	/* Those that ended before it are told of first. */
	hear(scout);
	if (process_read(pid, &zombie) == 0 && !scout->is_helper(zombie.ref, scout->helper_data) &&
	    scout->root == getpid())
		roster_admit(&scout->roster, &zombie, -1);

	struct entry *entry = roster_find(&scout->roster, pid);

	if (entry)
		roster_end(&scout->roster, entry, clock_now_ns(), status, NULL);
}

int64_t scout_prepare(const struct scout *scout, struct pollfd ret[SCOUT_FDS])
{
	bool deaf = clock_now_ns() < scout->deaf_until_ns;

	ret[0] = (struct pollfd){ scout->roster.epoll_fd, POLLIN, 0 };
	ret[1] = (struct pollfd){ deaf ? -1 : scout->feed_fd, POLLIN, 0 };
	return earlier(scout->look_ns, deaf ? scout->deaf_until_ns : NEVER);
}

enum exit_source scout_source(const struct scout *scout)
{
	if (scout->traced)
		return EXITS_FROM_TRACE;
	return scout->feed_fd >= 0 ? EXITS_FROM_CONNECTOR : remains_probe();
}
