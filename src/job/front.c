#include "job/front.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "job/anchor.h"
#include "job/keeper.h"
#include "job/launch.h"
#include "job/link.h"
#include "job/say.h"
#include "job/witness.h"
#include "proc/descriptors.h"
#include "proc/signals.h"
#include "proc/volley.h"

struct front {
	const struct run *run;
	int signals_fd, link_fd;
	pid_t keeper;
	struct gate gate;
	struct witness witness;
	struct anchor anchor;
	struct sentry *sentry; /* Only once we have taken over. */
};

static const int faults[] = { SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT };

/* A signal handler has no other way to know it. */
static volatile sig_atomic_t crash_link_fd = -1;

/* Otherwise the keeper would take our death for an order to end the job. */
static void report_crash(int signal)
{
	link_send(crash_link_fd, LINK_CRASHED, 0);
	raise(signal);
}

static void handle_faults(int link_fd, struct sigaction ret_before[ARRAY_SIZE(faults)])
{
	struct sigaction action = { .sa_handler = report_crash, .sa_flags = (int)SA_RESETHAND };

	crash_link_fd = link_fd;
	for (size_t i = 0; i < ARRAY_SIZE(faults); i++)
		sigaction(faults[i], &action, &ret_before[i]);
}

static void restore_faults(const struct sigaction before[ARRAY_SIZE(faults)])
{
	for (size_t i = 0; i < ARRAY_SIZE(faults); i++)
		sigaction(faults[i], &before[i], NULL);
}

static void mirror_stop(struct front *front, int signal)
{
	struct process job = { .stopped = true };

	/* The news is old if we were stopped and continued together with the job. */
	(void)process_read(front->run->record->job.pid, &job);
	if (job.stopped)
		anchor_mirror_stop(&front->anchor, signal);
}

static void reap(struct front *front)
{
	int stop_signal = 0;

	if (!front->sentry)
		(void)launch_reap(front->run, NULL, NULL, &stop_signal);
	else if (keeper_reap(front->sentry, &stop_signal))
		mirror_stop(front, stop_signal);
	/* The anchor has to go with the job, or it would pass for one of its orphans. */
	(void)anchor_follow(&front->anchor);
}

/* The keeper has to have had its turn too, unless the job is in our group and that settles it. */
static bool went_to_group(struct front *front, int signal, pid_t sender)
{
	const struct record *record = front->run->record;
	bool saw = witness_saw(&front->witness, signal);
	bool settled = getpgid(record->job.pid) == getpgrp() && !signal_asks_to_end(signal);

	if (record->ended_ns || (saw && (!sender || settled)))
		return saw;
	/* A sender that has got as far as the next of a kind is done with this one. */
	if (!signal_is_pending(signal))
		volley_await_end(sender);
	return saw || witness_saw(&front->witness, signal);
}

static void pass_on(struct front *front, int signal, pid_t sender)
{
	struct record *record = front->run->record;
	bool ends = record_interruption(record, signal);
	bool to_group = went_to_group(front, signal, sender);

	if (anchor_absorb(&front->anchor, signal, sender))
		return;
	if (front->sentry) {
		(void)keeper_relay(front->sentry, signal, to_group ? getpgrp() : -1);
		return;
	}
	link_send(front->link_fd, to_group ? LINK_GROUP_SIGNAL : LINK_SIGNAL, signal);
	/* A keeper whose verdict waits for a reader no longer listens to the link. */
	if (ends && record->ended_ns)
		(void)process_signal_child(front->keeper, signal);
}

static void hear_signals(struct front *front)
{
	pid_t sender;

	/* A stream of them, each with its wait, must not keep us from the keeper's news. */
	for (int count = 0, signal;
	     count < NSIG && (signal = signals_read(front->signals_fd, &sender)); count++) {
		if (signal == SIGCHLD)
			reap(front);
		else if (sender != getpid() && sender != front->keeper &&
			 !anchor_take_request(&front->anchor, signal, sender))
			pass_on(front, signal, sender);
	}
}

/* Returns whether the keeper saw the job through. */
static bool attend(struct front *front)
{
	for (;;) {
		struct pollfd fds[] = { { front->signals_fd, POLLIN, 0 },
					{ front->link_fd, POLLIN, 0 } };
		int signal = 0;

		clock_poll(fds, ARRAY_SIZE(fds), anchor_follow(&front->anchor));
		hear_signals(front);

		enum link_word word = link_receive(front->link_fd, &signal);

		if (word == LINK_FINISHED || word == LINK_GONE)
			return word == LINK_FINISHED || front->run->record->concluded;
		if (word == LINK_STOPPED) {
			mirror_stop(front, signal);
			link_send(front->link_fd, LINK_RESUMED, 0);
		}
	}
}

/* The keeper's children are ours only once it is a zombie, which is a moment after its EOF. */
static void inherit_job(struct front *front)
{
	struct record *record = front->run->record;
	siginfo_t info;

	(void)TEMP_FAILURE_RETRY(waitpid(front->keeper, NULL, 0));
	if (!record->job.start_ticks)
		record->job = process_ref_of(record->job.pid);
	/* It may have died with the job's status in its hands. */
	if (!record->ended_ns &&
	    waitid(P_PID, (id_t)record->job.pid, &info, WEXITED | WNOHANG | WNOWAIT) < 0)
		record->ended_ns = clock_now_ns();
}

static void take_over(struct front *front)
{
	const struct run *run = front->run;
	struct steward steward;
	struct sentry sentry;

	inherit_job(front);
	sentry_open(&sentry, run);
	sentry_begin(&sentry, !run->had_children);
	sentry.family.first_is_child = true;
	sentry.family.helper = front->witness.pid;
	steward_open(&steward, run, &sentry.ending, -1);
	sentry.steward = &steward;
	front->sentry = &sentry;

	if (run->lease)
		guard_go_blind(&sentry.lookout.guard, sentry.lookout.guard.leased,
			       "the keeper process died; the job runs on");
	if (run->record->stop != STOP_NONE)
		ending_order(&sentry.ending, 0, run->policy->grace_ns);

	for (reap(front); sentry_advance(&sentry); hear_signals(front))
		sentry_sleep(&sentry,
			     (struct pollfd[]){ { front->signals_fd, POLLIN, 0 }, { -1, 0, 0 } },
			     anchor_follow(&front->anchor));
	sentry_close(&sentry);
	front->sentry = NULL;
}

bool front_has_children(const struct sampler *sampler)
{
	scoped(members_clear) struct members members = { 0 };
	scoped(family_clear) struct family family;

	family_init(&family, (struct process_ref){ 0 }, true, sampler);
	family_gather(&family, &members);
	return members.count;
}

static int start_keeper(struct front *front)
{
	int fds[2];
	int r = launch_make_gate(&front->gate) ?: link_open(fds);

	if (r != 0)
		return r;

	scoped_fd int ours = fds[0], its = fds[1];

	prctl(PR_SET_CHILD_SUBREAPER, 1);

	pid_t pid = fork();

	if (pid < 0)
		return -errno;
	if (pid == 0) {
		close_fd(&ours);
		keeper_run(front->run, front->gate, its, front->signals_fd);
	}
	front->keeper = pid;
	front->link_fd = take_fd(&ours);
	return 0;
}

static int see_through(struct front *front)
{
	const struct run *run = front->run;
	pid_t sampler = run->sampler ? sampler_hand_over(run->sampler) : 0;
	struct sigaction before[ARRAY_SIZE(faults)];

	/* Not before the keeper, or it would vouch for a signal that nobody holds for the job. */
	witness_start(&front->witness, front->signals_fd);
	anchor_open(&front->anchor, run->record);
	handle_faults(front->link_fd, before);
	/* The keeper and the witness do the same once they are ready, and then the job runs. */
	launch_leave_gate(&front->gate);
	if (!run->may_retry)
		descriptors_drop_inherited();

	bool finished = attend(front);

	if (!finished && run->record->job.pid)
		take_over(front);
	if (anchor_close(&front->anchor))
		hear_signals(front);
	if (!finished && !run->record->status_known)
		say(TONE_ALARM, "the keeper process died, and %s",
		    run->record->job.pid ? "the job's exit status with it"
					 : "the job never started");

	restore_faults(before);
	close_fd(&front->link_fd);
	witness_dismiss(&front->witness);
	process_reap(front->keeper, clock_after(PROCESS_EXIT_NS));
	process_reap(sampler, clock_after(PROCESS_EXIT_NS));
	return run->record->status_known ? 0 : -ECHILD;
}

int front_run(const struct run *run)
{
	scoped_fd int signals_fd = signals_open_all();
	struct front front = {
		.run = run,
		.signals_fd = signals_fd,
		.gate = { -1, -1 },
	};
	int r = signals_fd < 0 ? signals_fd : start_keeper(&front);

	if (r == 0)
		return see_through(&front);
	launch_leave_gate(&front.gate);
	say(TONE_PLAIN, "cannot start the job: %s; " SHORTAGE_REMEDY, strerror(-r));
	return r;
}
