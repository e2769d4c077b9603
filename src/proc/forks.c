#include "proc/forks.h"

#include <stdatomic.h>
#include <unistd.h>

#include "base/clock.h"

/*
 * Neither side waits longer. A hold may be stuck in a driver; and a fork in one of the program's
 * own handlers, which wants a lock of the thread that has called us.
 */
#define PATIENCE_NS SEC
#define PAUSE_NS (MSEC / 10)

static struct {
	pthread_mutex_t
		lock; /* Never kept while the program's handlers run, as they may call us. */
	struct fork_hold *holds;
	struct heirloom *_Atomic heirlooms;
	unsigned int generation;

	/* Of the forks that are under way. */
	unsigned int count;
	_Atomic pid_t parent;
	pthread_t forker;
	int64_t shut_until_ns;
} forks = { .lock = PTHREAD_MUTEX_INITIALIZER };

static void pause_locked(void)
{
	int cancel_state;

	pthread_mutex_unlock(&forks.lock);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	clock_poll(NULL, 0, clock_after(PAUSE_NS));
	pthread_setcancelstate(cancel_state, NULL);
	pthread_mutex_lock(&forks.lock);
}

/* Whether the calling thread has a hold that counts; or, without @own, whether another has. */
static bool is_held(bool own)
{
	for (const struct fork_hold *hold = forks.holds; hold; hold = hold->next)
		if (!!pthread_equal(hold->thread, pthread_self()) == own &&
		    clock_now_ns() - hold->since_ns < PATIENCE_NS)
			return true;
	return false;
}

/* The caller's own holds do not count: NVML itself forks, to run nvidia-modprobe. */
static void before_fork(void)
{
	pthread_mutex_lock(&forks.lock);
	forks.count++;
	forks.parent = getpid();
	forks.forker = pthread_self();
	for (;; pause_locked()) {
		forks.shut_until_ns = clock_after(PATIENCE_NS);
		if (!is_held(false))
			break;
	}
	pthread_mutex_unlock(&forks.lock);
}

static void in_parent(void)
{
	pthread_mutex_lock(&forks.lock);
	if (--forks.count == 0)
		forks.parent = 0;
	pthread_mutex_unlock(&forks.lock);
}

static void in_child(void)
{
	if (!atomic_exchange(&forks.parent, 0))
		return;
	pthread_mutex_init(&forks.lock, NULL);
	for (struct heirloom *each = forks.heirlooms; each; each = each->next)
		each->disown(each);
	forks.heirlooms = NULL;
	forks.holds = NULL;
	forks.count = 0;
	forks.generation++;
}

static void install(void)
{
	pthread_atfork(before_fork, in_parent, in_child);
}

unsigned int fork_generation(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pid_t parent = forks.parent;

	pthread_once(&once, install);
	/* The caller is a handler that the program installed before ours, and so runs first. */
	if (parent && parent != getpid())
		in_child();
	return forks.generation;
}

static void lock(void)
{
	(void)fork_generation();
	pthread_mutex_lock(&forks.lock);
}

void fork_hold(struct fork_hold *hold)
{
	lock();
	while (forks.count && clock_now_ns() < forks.shut_until_ns && !is_held(true) &&
	       !pthread_equal(forks.forker, pthread_self()))
		pause_locked();
	*hold = (struct fork_hold){ forks.holds, pthread_self(), clock_now_ns() };
	forks.holds = hold;
	pthread_mutex_unlock(&forks.lock);
}

#define unlink_from(list, item)                    \
	do {                                       \
		typeof(list) link = (list);        \
		lock();                            \
		while (*link && *link != (item))   \
			link = &(*link)->next;     \
		if (*link)                         \
			*link = (item)->next;      \
		pthread_mutex_unlock(&forks.lock); \
	} while (0)

void fork_allow(struct fork_hold *hold)
{
	unlink_from(&forks.holds, hold);
}

/* A child gets a whole list, whichever store is the last that it sees. */
void heirloom_add(struct heirloom *heirloom)
{
	lock();
	heirloom->next = forks.heirlooms;
	forks.heirlooms = heirloom;
	pthread_mutex_unlock(&forks.lock);
}

void heirloom_remove(struct heirloom *heirloom)
{
	unlink_from(&forks.heirlooms, heirloom);
}
