#include "workers/handlers.h"

#include <pthread.h>
#include <signal.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include "base/scoped.h"
#include "proc/holdings.h"
#include "shm/complaint.h"
#include "shm/estate.h"
#include "workers/stack.h"

/* For another thread's handler to write its traceback. */
#define DEFERENCE_S 5
/* A fault may take a huge page, and some room can come back before we look. */
#define FULL_PARTS 64
#define FULL_BYTES_MAX (2 << 20)

/*
 * Before a call that never returns, AddressSanitizer asks for the bounds of the thread's stack. On
 * the alternate stack that allocates, and the signal may have come inside malloc().
 */
#define MAY_END __attribute__((no_sanitize_address))

static const int signals[] = { SIGSEGV, SIGBUS, SIGTERM };

/* Never freed or changed, since a handler may be reading it. */
struct predecessor {
	struct sigaction action;
	struct predecessor *replaced; /* So that a leak checker can still reach that one. */
};

/* A handler can find nothing but by a global. */
static struct {
	_Atomic(struct predecessor *) earlier[NSIG];
	atomic_bool resume;
	atomic_int foster_parent, dying_thread;
} shared;

static bool is_function(const struct sigaction *action)
{
	return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

static void call(const struct sigaction *action, int signal, siginfo_t *info, void *context)
{
	if (!is_function(action))
		return;
	pthread_sigmask(SIG_BLOCK, &action->sa_mask, NULL);
	if (action->sa_flags & SA_SIGINFO)
		action->sa_sigaction(signal, info, context);
	else
		action->sa_handler(signal);
}

MAY_END static _Noreturn void die(int signal)
{
	sigset_t only;

	sigemptyset(&only);
	sigaddset(&only, signal);
	sigaction(signal, &(struct sigaction){ .sa_handler = SIG_DFL }, NULL);
	raise(signal);
	pthread_sigmask(SIG_UNBLOCK, &only, NULL);
	/* The first process of a PID namespace cannot be ended that way. */
	_exit(128 + signal);
}

/* Unlinks, unless some handler is at it already. Returns false if that is this very thread's. */
static bool begin_dying(void)
{
	int self = (int)syscall(SYS_gettid), first = 0;

	if (!atomic_compare_exchange_strong(&shared.dying_thread, &first, self) && first != self)
		nanosleep(&(struct timespec){ .tv_sec = DEFERENCE_S }, NULL);
	estate_settle();
	return first != self;
}

static bool is_from_parent(const siginfo_t *info)
{
	bool sent =
		info->si_code == SI_USER || info->si_code == SI_QUEUE || info->si_code == SI_TKILL;

	/* Every process outside our PID namespace is 0. */
	return sent && info->si_pid &&
	       (info->si_pid == getppid() || info->si_pid == shared.foster_parent);
}

static void complain_if_full(void)
{
	struct statfs status;

	if (statfs(SHM_PATH, &status) == 0 && status.f_blocks &&
	    status.f_bavail <= status.f_blocks / FULL_PARTS &&
	    status.f_bavail * (uint64_t)status.f_bsize <= FULL_BYTES_MAX)
		complaint_lodge(0);
}

/* A handler that gives up takes itself out of the way, or raises the signal, which is blocked. */
static bool recovers(const struct sigaction *earlier, int signal, siginfo_t *info, void *context)
{
	struct sigaction before, after;
	sigset_t mask = ((ucontext_t *)context)->uc_sigmask, pending;

	/*
	 * It may jump out, and keep the mask that it expects. But one with no siginfo is rather a
	 * reporter, whose raise() would end us before we have unlinked.
	 */
	if (~earlier->sa_flags & (SA_NODEFER | SA_SIGINFO))
		sigaddset(&mask, signal);
	pthread_sigmask(SIG_SETMASK, &mask, NULL);
	sigaction(signal, NULL, &before);
	call(earlier, signal, info, context);
	sigaction(signal, NULL, &after);
	sigpending(&pending);
	return before.sa_handler == after.sa_handler && !sigismember(&pending, signal);
}

MAY_END static void handle(int signal, siginfo_t *info, void *context)
{
	const struct sigaction *earlier = &atomic_load(&shared.earlier[signal])->action;
	bool offered = signal != SIGTERM && shared.resume && is_function(earlier) &&
		       !((unsigned int)earlier->sa_flags & SA_RESETHAND);
	bool ignored = signal == SIGTERM && earlier->sa_handler == SIG_IGN;
	int saved = errno;

	/* The earlier handler is skipped: it is mostly the parent's own, kept through fork(). */
	if (signal == SIGTERM && is_from_parent(info)) {
		(void)begin_dying();
		_exit(0);
	}
	if (ignored || (offered && recovers(earlier, signal, info, context))) {
		errno = saved;
		return;
	}
	if (signal == SIGBUS)
		complain_if_full();
	/* We may have been installed both before and after a handler that chains. */
	if (begin_dying() && !offered)
		call(earlier, signal, info, context);
	die(signal);
}

static int install(int signal)
{
	struct sigaction ours = { .sa_sigaction = handle,
				  .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART };
	scoped_free struct predecessor *earlier = malloc(sizeof(*earlier));

	if (!earlier)
		return -ENOMEM;
	if (sigaction(signal, NULL, &earlier->action) < 0)
		return -errno;
	if (earlier->action.sa_sigaction != handle) {
		struct predecessor *kept = take_ptr(&earlier);

		kept->replaced = atomic_exchange(&shared.earlier[signal], kept);
	}
	sigemptyset(&ours.sa_mask);
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		sigaddset(&ours.sa_mask, signals[i]);
	return sigaction(signal, &ours, NULL) < 0 ? -errno : 0;
}

int handlers_install(bool resume)
{
	int r = stack_provide();

	if (resume)
		shared.resume = true;
	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(signals); i++)
		r = install(signals[i]);
	return r;
}

void handlers_set_parent(pid_t pid)
{
	shared.foster_parent = pid;
}
