#include "job/anchor.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/scoped.h"
#include "proc/descriptors.h"
#include "proc/signals.h"

/* Nothing reports a setpgid(). Most come early, so the looks thin out with the job's age. */
#define LOOK_AGE_DIVISOR 16
#define LOOK_MIN_NS MSEC
#define LOOK_MAX_NS SEC

/* Between front and anchor. Real-time signals are read last, and wipe out no pending SIGCONT. */
#define SIGNAL_WANTS_TERMINAL SIGRTMIN
#define SIGNAL_DISMISSED SIGRTMAX

static bool asks_for_terminal(int signal)
{
	return signal == SIGTTIN || signal == SIGTTOU;
}

static _Noreturn void lie_at_anchor(pid_t front)
{
	/* To kill(), -1 is not a group but everybody. */
	pid_t pipeline = front == 1 ? front : -front;
	sigset_t all;

	prctl(PR_SET_NAME, "gpudibs-anchor");
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	descriptors_keep_only(-1, -1);
	sigfillset(&all);
	while (getppid() == front) {
		siginfo_t info;
		int signal = sigwaitinfo(&all, &info);

		if (signal < 0)
			continue;
		if (signal == SIGNAL_DISMISSED && info.si_pid == front)
			break;
		if (asks_for_terminal(signal))
			kill(front, SIGNAL_WANTS_TERMINAL);
		else if (info.si_code == SI_KERNEL &&
			 (signal_asks_to_end(signal) || signal == SIGWINCH))
			kill(pipeline, signal);
	}
	_exit(0);
}

static bool is_foreground(const struct anchor *anchor, pid_t group)
{
	return tcgetpgrp(anchor->terminal_fd) == group;
}

/* Only ever between our two groups: anyone else has it from the shell, or from the job. */
static bool place_terminal(const struct anchor *anchor, bool for_job)
{
	pid_t job = anchor->record->job.pid;
	pid_t from = for_job ? getpid() : job, to = for_job ? job : getpid();

	if (is_foreground(anchor, from))
		tcsetpgrp(anchor->terminal_fd, to);
	return is_foreground(anchor, to);
}

/* For a group that touched the terminal and was stopped. Fails if both are in the background. */
static bool grant_terminal(struct anchor *anchor, bool for_job)
{
	if (!place_terminal(anchor, for_job))
		return false;
	anchor->for_job = for_job;
	kill(for_job ? -anchor->record->job.pid : 0, SIGCONT);
	return true;
}

static void join(struct anchor *anchor)
{
	pid_t front = getpid(), pid = fork();

	if (pid == 0)
		lie_at_anchor(front);
	if (pid < 0)
		return;
	/* This fails only if the job has left the group again, which the next look will show. */
	setpgid(pid, anchor->record->job.pid);
	anchor->pid = pid;
	anchor->record->anchored = true;
}

static void leave(struct anchor *anchor)
{
	(void)place_terminal(anchor, false);
	anchor->record->anchored = false;
	/* It may have been killed with the group, and reaped. */
	if (waitpid(anchor->pid, NULL, WNOHANG) != 0)
		return;
	/* Not SIGKILL: it may have yet to tell us of the Ctrl-C that ended the job. */
	kill(anchor->pid, SIGNAL_DISMISSED);
	kill(anchor->pid, SIGCONT);
	process_reap(anchor->pid, clock_after(PROCESS_EXIT_NS));
}

static bool is_piped(int fd)
{
	struct stat status;

	return fstat(fd, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode));
}

void anchor_open(struct anchor *anchor, struct record *record)
{
	*anchor = (struct anchor){ .record = record, .terminal_fd = -1 };
	if (getpgrp() != getpid())
		return;
	anchor->terminal_fd = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	/* A pager may be reading it, so in a pipeline the job gets it only by asking. */
	anchor->for_job = !is_piped(STDOUT_FILENO) && !is_piped(STDERR_FILENO);
	anchor->opened_ns = clock_now_ns();
}

bool anchor_close(struct anchor *anchor)
{
	if (anchor->record->anchored)
		leave(anchor);
	close_fd(&anchor->terminal_fd);
	return anchor->pid;
}

int64_t anchor_follow(struct anchor *anchor)
{
	const struct record *record = anchor->record;
	pid_t job = record->job.pid;

	if (anchor->terminal_fd < 0)
		return NEVER;

	bool apart = job && !record->ended_ns && getpgid(job) == job && getsid(job) == getsid(0);

	if (apart && !record->anchored)
		join(anchor);
	if (!apart && record->anchored)
		leave(anchor);
	/* At every look, since bash's fg sends no signal to a job that is running. */
	if (record->anchored && anchor->for_job)
		(void)place_terminal(anchor, true);

	int64_t age_ns = clock_now_ns() - anchor->opened_ns;

	return clock_after(between(LOOK_MIN_NS, age_ns / LOOK_AGE_DIVISOR, LOOK_MAX_NS));
}

bool anchor_take_request(struct anchor *anchor, int signal, pid_t sender)
{
	if (!anchor->pid || sender != anchor->pid || signal != SIGNAL_WANTS_TERMINAL)
		return false;
	(void)anchor_follow(anchor);
	if (anchor->record->anchored)
		(void)grant_terminal(anchor, true);
	return true;
}

bool anchor_absorb(struct anchor *anchor, int signal, pid_t sender)
{
	/* After fg, the job must have the terminal before it has the SIGCONT. */
	(void)anchor_follow(anchor);
	if (!anchor->pid)
		return false;
	/* From the kernel, for another command of our pipeline. */
	if (sender == 0 && asks_for_terminal(signal))
		return grant_terminal(anchor, false);
	/* The job has had it. Once the job has ended, it is for the keeper. */
	return sender == anchor->pid && !anchor->record->ended_ns;
}

void anchor_mirror_stop(struct anchor *anchor, int signal)
{
	pid_t job = anchor->record->job.pid;

	(void)anchor_follow(anchor);
	if (!anchor->record->anchored) {
		signal_stop(signal);
		return;
	}
	if (asks_for_terminal(signal) && grant_terminal(anchor, true))
		return;
	/* A shell takes the terminal without asking, and expects it back. */
	anchor->for_job |= is_foreground(anchor, job);
	/* Our own shell waits until all of a pipeline has stopped. */
	if (signal != SIGSTOP && !is_foreground(anchor, getpid()))
		kill(0, signal);
	signal_stop(signal);
	/* No SIGCONT: with no shell above us, Ctrl-Z stops nothing, and nobody would say fg. */
	if (signal == SIGTSTP && !signal_is_undone(signal) && !anchor->record->ended_ns)
		kill(-job, SIGCONT);
}
