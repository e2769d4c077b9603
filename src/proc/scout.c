#include "proc/scout.h"

#include <fcntl.h>

#include "base/scoped.h"
#include "base/text.h"
#include "proc/connector.h"
#include "proc/tracer.h"

/* Births come in bursts, so the looks are close together after one and then thin out. */
#define LOOK_LEAST_NS (2 * MSEC)
#define LOOK_BEAT_NS (50 * MSEC)
#define LOOK_MOST_NS (200 * MSEC)
/* The connector tells of the whole machine, which is read in batches. */
#define OWN_NEWS_REST_NS MSEC
#define OTHER_NEWS_REST_NS (10 * MSEC)
/* To follow each command of a script or a build would slow it down, so past this many we rest. */
#define CHURN_FOLLOWED 32
/* With this many at once, a long rest would let the connector's buffer overflow. */
#define NOTICES_CROWD 256
/* To try a new pid, which is mostly a neighbour's, takes about this long. */
#define TRY_COST_NS (MSEC / 200)
/* For a fork that was held up for two looks, and a pid that was reused at once. */
#define WALK_NS (5 * SEC)
/* The parent is woken first, and then the dying process has to get a processor again to say so. */
#define CONNECTOR_WAIT_NS (500 * MSEC)
#define PIDFD_WAIT_NS (20 * MSEC)

static pid_t read_last_pid(const struct scout *scout)
{
	char digits[16] = "";

	return pread(scout->last_pid_fd, digits, sizeof(digits) - 1, 0) > 0
		       ? (pid_t)strtol(digits, NULL, 10)
		       : 0;
}

static void open_feed(struct scout *scout, int tracer_fd)
{
	scout->roster.traced = tracer_fd >= 0;
	scout->feed_fd = tracer_fd >= 0 ? tracer_fd : connector_open();
	scout->roster.status_wait_ns = scout->feed_fd >= 0 ? CONNECTOR_WAIT_NS : PIDFD_WAIT_NS;
	scout->patience_ns = scout->roster.traced ? 0 : connector_patience_ns(scout->feed_fd);
	scout->must_walk = true;
}

void scout_open(struct scout *scout, pid_t first, int tracer_fd)
{
	struct process process;

	roster_open(&scout->roster);
	open_feed(scout, tracer_fd);
	scout->last_pid_fd = open("/proc/sys/kernel/ns_last_pid", O_RDONLY | O_CLOEXEC);
	scout->look_ns = clock_after(LOOK_LEAST_NS);
	if (process_read(first, &process) == 0)
		roster_admit(&scout->roster, &process,
			     scout->roster.traced ? -1 : process_open_pid(first));
	else
		(void)roster_add(&scout->roster, first, clock_now_ns());
}

void scout_close(struct scout *scout)
{
	if (!scout->roster.traced)
		connector_close(&scout->feed_fd);
	close_fd(&scout->feed_fd);
	close_fd(&scout->last_pid_fd);
	roster_close(&scout->roster);
}

/* Only its first thread is known to have ended, and no birth that took its pid can be lost. */
static bool may_live_on(const struct scout *scout, const struct roster_entry *entry)
{
	return entry->left_well && entry->ended_ns > scout->gap_ns;
}

static bool can_fork(const struct scout *scout, const struct roster_entry *entry, int64_t at_ns)
{
	return entry && (!entry->ended_ns || entry->ended_ns >= at_ns || may_live_on(scout, entry));
}

static bool take_birth(struct scout *scout, const struct notice *notice)
{
	struct roster_entry *entry = roster_find(&scout->roster, notice->pid);
	const struct roster_entry *parent = roster_find(&scout->roster, notice->parent);
	char name[sizeof(notice->name)];

	/* A look may have been quicker, and the tracer also says this when a stop is over. */
	if (entry && (!entry->ended_ns || entry->ended_ns > notice->at_ns))
		return true;
	/* Further news of this pid is another's. */
	if (entry)
		entry->left_well = false;
	if (!scout->roster.traced && !can_fork(scout, parent, notice->at_ns))
		return false;

	text_set(name, scout->roster.traced ? notice->name : parent->name);
	entry = roster_add(&scout->roster, notice->pid, notice->at_ns);
	if (entry) {
		text_set(entry->name, name);
		roster_set_parent(&scout->roster, entry, notice->parent);
	}
	return true;
}

/* A first thread may leave the others running, and it also ends when one of them calls exec. */
static bool outlives_first_thread(struct scout *scout, const struct roster_entry *entry)
{
	struct process process;

	if (scout->roster.traced || entry->ended_ns)
		return false;
	if (entry->pidfd < 0 && roster_read(entry, &process) && !process.ended)
		roster_admit(&scout->roster, &process, process_open(process.ref));
	return entry->pidfd >= 0;
}

/* If the first thread leaves well, the failure of another is the process's, in either order. */
static void take_end(struct scout *scout, struct roster_entry *entry, const struct notice *notice)
{
	int status = notice->status;

	if (notice->kind == NOTICE_THREAD_FAILURE && !entry->left_well) {
		entry->thread_status = status;
		entry->thread_failed_ns = notice->at_ns;
		return;
	}
	if (!status && notice->at_ns - entry->thread_failed_ns < CONNECTOR_WAIT_NS)
		status = entry->thread_status;
	entry->left_well |= !status && !scout->roster.traced;
	if (status || !outlives_first_thread(scout, entry))
		roster_end(&scout->roster, entry, notice->at_ns, status, &notice->fault);
}

/* Returns whether it was about the tree. */
static bool take_notice(struct scout *scout, const struct notice *notice)
{
	struct roster_entry *entry = roster_find(&scout->roster, notice->pid);

	if (notice->kind == NOTICE_NOISE)
		return entry && !entry->told;
	if (notice->kind == NOTICE_GAP) {
		scout->must_walk = true;
		scout->gap_ns = clock_now_ns();
		return false;
	}
	if (notice->kind == NOTICE_BIRTH)
		return take_birth(scout, notice);
	if (!entry && scout->roster.traced)
		entry = roster_add(&scout->roster, notice->pid, notice->at_ns);
	if (!entry || (entry->told && !may_live_on(scout, entry)))
		return false;

	if (notice->kind == NOTICE_NAME || *notice->name)
		roster_rename(entry, notice->name);
	if (notice->kind != NOTICE_NAME)
		take_end(scout, entry, notice);
	return true;
}

/* The tracer leaves with the last of the tree. If it has gone sooner, it was killed. */
static void lose_tracer(struct scout *scout)
{
	scoped(process_list_clear) struct process_list living;

	close_fd(&scout->feed_fd);
	roster_list_living(&scout->roster, &living);
	if (living.count)
		open_feed(scout, -1);
}

static int64_t churn_rest_ns(const struct scout *scout)
{
	return later(0, (int64_t)scout->roster.churn - CHURN_FOLLOWED) * MSEC;
}

static int64_t quiet_rest_ns(const struct scout *scout)
{
	return (clock_now_ns() - scout->roster.last_birth_ns) / 16;
}

static int64_t feed_rest_ns(const struct scout *scout, bool own_news, bool crowded)
{
	if (own_news)
		return between(OWN_NEWS_REST_NS, scout->roster.traced ? 0 : churn_rest_ns(scout),
			       OTHER_NEWS_REST_NS);
	return between(OTHER_NEWS_REST_NS, crowded ? 0 : quiet_rest_ns(scout),
		       earlier(scout->patience_ns, LOOK_MOST_NS));
}

static void hear_feed(struct scout *scout)
{
	bool own_news = false, gap = false;
	struct notice notice;
	int count = 0, r = 0;

	for (; scout->feed_fd >= 0 && count < CONNECTOR_BACKLOG_MAX; count++) {
		r = (scout->roster.traced ? tracer_read : connector_read)(scout->feed_fd, &notice);
		if (r < 0)
			break;
		gap |= notice.kind == NOTICE_GAP;
		own_news |= take_notice(scout, &notice);
	}
	if (count)
		scout->deaf_until_ns =
			clock_after(feed_rest_ns(scout, own_news, gap || count >= NOTICES_CROWD));
	/* What was lost may have been a birth, and then only a walk finds that branch. */
	if (own_news || gap)
		scout->look_ns =
			earlier(scout->look_ns, later(scout->rested_ns, clock_after(LOOK_BEAT_NS)));
	if (r == -EPIPE)
		lose_tracer(scout);
}

static bool admit_walked(const struct process *process, void *data)
{
	struct scout *scout = data;
	const struct roster_entry *entry = roster_find(&scout->roster, process->ref.pid);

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
	const struct roster_entry *entry = roster_find(&scout->roster, pid);
	struct process process;

	if (entry ? entry->pidfd >= 0 || entry->ended_ns : scout->feed_fd >= 0)
		return 0;

	scoped_fd int pidfd = process_open_pid(pid);

	if (pidfd < 0)
		return pidfd == -ESRCH || pidfd == -EINVAL || pidfd == -ENOENT ? 0 : pidfd;
	if (process_read(pid, &process) < 0)
		return 0;

	const struct roster_entry *parent = roster_find(&scout->roster, process.parent);

	if (parent ? !parent->ended_ns
		   : process.parent == scout->root &&
			     !scout->is_helper(process.ref, scout->helper_data))
		roster_admit(&scout->roster, &process, take_fd(&pidfd));
	return 0;
}

static bool is_time_to_walk(const struct scout *scout, pid_t last)
{
	int64_t tries = last - scout->older_last_pid;

	return scout->must_walk || !last || last < scout->last_pid ||
	       (scout->feed_fd < 0 && tries * TRY_COST_NS > later(scout->walk_cost_ns, MSEC / 4)) ||
	       (clock_now_ns() >= scout->walk_ns && scout->walked_last_pid != last);
}

static void walk_tree(struct scout *scout)
{
	int64_t start_ns = pace_start_ns();

	(void)tree_walk(scout->root, admit_walked, scout);
	scout->walk_cost_ns = pace_start_ns() - start_ns;
	scout->walk_ns = clock_after(WALK_NS);
	scout->walked_last_pid = scout->older_last_pid;
}

static void look(struct scout *scout)
{
	/* Each pid is tried twice: a fork takes its number before it shows in /proc. */
	pid_t last = read_last_pid(scout), pid = scout->older_last_pid;
	bool walk = is_time_to_walk(scout, last);

	while (!walk && pid < last)
		walk = try_pid(scout, ++pid) < 0;
	if (walk)
		walk_tree(scout);

	/* So is a walk, which misses those that change parents under it. */
	scout->must_walk = last < scout->last_pid || !scout->last_pid;
	scout->older_last_pid = scout->must_walk ? last : scout->last_pid;
	scout->last_pid = last;
}

static void hear(struct scout *scout)
{
	hear_feed(scout);
	roster_hear(&scout->roster);
}

void scout_catch_up(struct scout *scout)
{
	hear_feed(scout);
	if (!scout->roster.traced)
		look(scout);
	hear(scout);
}

static int64_t next_look_ns(const struct scout *scout, int64_t now_ns)
{
	int64_t rest_ns = later(quiet_rest_ns(scout), earlier(churn_rest_ns(scout), LOOK_BEAT_NS));

	/* A feed tells of births at once, and leaves only the tidying to us. */
	if (scout->feed_fd >= 0)
		return next_beat(now_ns, rest_ns > LOOK_BEAT_NS ? SLOW_BEAT_NS : LOOK_BEAT_NS);
	if (rest_ns < LOOK_BEAT_NS)
		return now_ns + later(rest_ns, LOOK_LEAST_NS);
	return next_beat(now_ns, rest_ns < LOOK_MOST_NS ? LOOK_BEAT_NS : LOOK_MOST_NS);
}

void scout_advance(struct scout *scout, const struct pollfd fds[SCOUT_FDS])
{
	int64_t now_ns = clock_now_ns();

	if (fds[0].revents || fds[1].revents || now_ns >= scout->look_ns)
		hear(scout);
	if (now_ns < scout->look_ns)
		return;

	int64_t start_ns = pace_start_ns();

	if (!scout->roster.traced)
		look(scout);
	roster_tidy(&scout->roster, now_ns);

	scout->rested_ns = pace_finish(&scout->pace, start_ns, 0);
	scout->look_ns = later(scout->rested_ns, next_look_ns(scout, now_ns));
}

void scout_finish(struct scout *scout)
{
	hear(scout);
	for (int64_t until_ns;
	     scout->feed_fd >= 0 && (until_ns = roster_awaits_ns(&scout->roster)) > clock_now_ns();
	     hear(scout))
		clock_poll(&(struct pollfd){ scout->feed_fd, POLLIN, 0 }, 1, until_ns);
	roster_settle(&scout->roster);
}

bool scout_recognises(const struct scout *scout, pid_t pid)
{
	scoped(process_list_clear) struct process_list lineage = { 0 };
	const struct roster_entry *entry = roster_find(&scout->roster, pid);
	struct process process;

	if (entry && !entry->ended_ns)
		return true;
	if (process_read(pid, &process) < 0 || (entry && process.ended))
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

	struct roster_entry *entry = roster_find(&scout->roster, pid);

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

bool scout_sees_churn(const struct scout *scout)
{
	return churn_rest_ns(scout) > 0;
}

enum exit_source scout_source(const struct scout *scout)
{
	if (scout->roster.traced)
		return EXITS_FROM_TRACE;
	return scout->feed_fd >= 0 ? EXITS_FROM_CONNECTOR : remains_probe();
}
