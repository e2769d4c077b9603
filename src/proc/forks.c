#include "proc/forks.h"

#include "base/clock.h"

/* Whoever takes longer is stuck in a driver, and must not stop the program from forking. */
#define PATIENCE_NS SEC
#define PAUSE_NS (MSEC / 10)

static struct {
	pthread_mutex_t turnstile; /* Held throughout a fork, so that no new hold begins. */
	pthread_mutex_t lock;	   /* For the lists. */
	struct fork_hold *holds;
	struct heirloom *heirlooms;
	unsigned int generation;
} forks = { .turnstile = PTHREAD_MUTEX_INITIALIZER, .lock = PTHREAD_MUTEX_INITIALIZER };

/* NVML itself forks, to run nvidia-modprobe. */
static bool must_wait(void)
{
	for (const struct fork_hold *hold = forks.holds; hold; hold = hold->next)
		if (!pthread_equal(hold->thread, pthread_self()) &&
		    clock_now_ns() - hold->since_ns < PATIENCE_NS)
			return true;
	return false;
}

static void before_fork(void)
{
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_mutex_lock(&forks.turnstile);
	pthread_mutex_lock(&forks.lock);
	while (must_wait()) {
		pthread_mutex_unlock(&forks.lock);
		clock_poll(NULL, 0, clock_after(PAUSE_NS));
		pthread_mutex_lock(&forks.lock);
	}
	pthread_setcancelstate(cancel_state, NULL);
}

static void in_parent(void)
{
	pthread_mutex_unlock(&forks.lock);
	pthread_mutex_unlock(&forks.turnstile);
}

static void in_child(void)
{
	for (struct heirloom *each = forks.heirlooms; each; each = each->next)
		each->disown(each);
	forks.heirlooms = NULL;
	forks.holds = NULL;
	forks.generation++;
	in_parent();
}

static void install(void)
{
	pthread_atfork(before_fork, in_parent, in_child);
}

unsigned int fork_generation(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, install);
	return forks.generation;
}

void fork_hold(struct fork_hold *hold)
{
	(void)fork_generation();
	pthread_mutex_lock(&forks.turnstile);
	pthread_mutex_lock(&forks.lock);
	*hold = (struct fork_hold){ forks.holds, pthread_self(), clock_now_ns() };
	forks.holds = hold;
	pthread_mutex_unlock(&forks.lock);
	pthread_mutex_unlock(&forks.turnstile);
}

#define unlink_from(list, item)                    \
	do {                                       \
		typeof(list) link = (list);        \
		pthread_mutex_lock(&forks.lock);   \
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

void heirloom_add(struct heirloom *heirloom)
{
	(void)fork_generation();
	pthread_mutex_lock(&forks.lock);
	heirloom->next = forks.heirlooms;
	forks.heirlooms = heirloom;
	pthread_mutex_unlock(&forks.lock);
}

void heirloom_remove(struct heirloom *heirloom)
{
	unlink_from(&forks.heirlooms, heirloom);
}
