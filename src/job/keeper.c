#include "job/keeper.h"

#include <sys/prctl.h>

#include "base/clock.h"
#include "job/launch.h"
#include "job/link.h"
#include "job/say.h"
#include "proc/descriptors.h"
#include "proc/signals.h"

/* A signal that comes this soon after the job's end is the one that ended it. */
#define ECHO_NS (250 * MSEC)
#define NUDGE_NS (5 * MSEC)

struct keeper {
	const struct run *run;
	struct sentry sentry;
	int link_fd, signals_fd;
	pid_t front, group;
	int stop_signal;
	unsigned int stops_unanswered; /* The front may be stopped, or about to stop itself. */
};

bool keeper_reap(struct sentry *sentry, int *stop_signal)
{
	bool stopped = launch_reap(sentry->run, &sentry->family, stop_signal);

	if (sentry->run->record->ended_ns)
		ending_wake(&sentry->ending);
	return stopped;
}

void keeper_relay(struct sentry *sentry, int signal, pid_t group)
{
	struct record *record = sentry->run->record;
	bool ends = signal_asks_to_end(signal) && !signal_is_ignored(signal);

	record->interrupted |= ends;
	if (!record->ended_ns && getpgid(record->job.pid) != group)
		(void)family_signal_first(&sentry->family, signal);
	else if (ends && record->ended_ns && clock_now_ns() - record->ended_ns > ECHO_NS)
		sentry_hurry(sentry);
}

static void hear_signals(struct keeper *keeper)
{
	for (int signal; (signal = signals_read(keeper->signals_fd, NULL));) {
		/* As from pkill gpudibs, which the front takes for a signal to the whole group. */
		if (signal_asks_to_end(signal))
			keeper_relay(&keeper->sentry, signal, -1);
		if (signal == SIGCHLD && keeper_reap(&keeper->sentry, &keeper->stop_signal)) {
			link_send(keeper->link_fd, LINK_STOPPED, keeper->stop_signal);
			keeper->stops_unanswered++;
		}
	}
}

static void carry_on_alone(struct keeper *keeper)
{
	struct lease *lease = keeper->run->lease;
	struct error ignored;

	close_fd(&keeper->link_fd);
	if (lease) {
		lease->claim.root = keeper->sentry.family.self;
		(void)lease_publish(lease, &ignored);
	}
	say_in_passing(TONE_DOUBT,
		       "pid %d crashed, which is a bug in gpudibs; the job, pid %d, runs on",
		       keeper->front, keeper->run->record->job.pid);
}

static void hear_front(struct keeper *keeper)
{
	int signal = 0;

	for (enum link_word word; (word = link_receive(keeper->link_fd, &signal));) {
		if (word == LINK_SIGNAL || word == LINK_GROUP_SIGNAL) {
			keeper_relay(&keeper->sentry, signal,
				     word == LINK_SIGNAL ? -1 : keeper->group);
		} else if (word == LINK_RESUMED) {
			keeper->stops_unanswered--;
		} else if (word == LINK_CRASHED) {
			carry_on_alone(keeper);
		} else if (word == LINK_GONE) {
			/* Whoever kills the front means the job. */
			close_fd(&keeper->link_fd);
			sentry_hurry(&keeper->sentry);
		}
	}
}

/* The job may be continued just before the front stops itself, so once is not enough. */
static int64_t nudge_front(const struct keeper *keeper)
{
	if (keeper->link_fd < 0 || !keeper->stops_unanswered || keeper->stop_signal)
		return NEVER;
	if (getppid() == keeper->front)
		kill(keeper->front, SIGCONT);
	return clock_after(NUDGE_NS);
}

static void keep(struct keeper *keeper)
{
	while (sentry_advance(&keeper->sentry)) {
		struct pollfd fds[] = { { keeper->signals_fd, POLLIN, 0 },
					{ keeper->link_fd, POLLIN, 0 } };

		sentry_sleep(&keeper->sentry, fds, nudge_front(keeper));
		if (fds[0].revents)
			hear_signals(keeper);
		if (fds[1].revents)
			hear_front(keeper);
	}
}

static void see_front_awake(struct keeper *keeper)
{
	struct pollfd link = { keeper->link_fd, POLLIN, 0 };
	int signal;

	for (int64_t again_ns; (again_ns = nudge_front(keeper)) != NEVER;) {
		clock_poll(&link, 1, again_ns);

		enum link_word word = link_receive(keeper->link_fd, &signal);

		if (word == LINK_GONE)
			return;
		keeper->stops_unanswered -= word == LINK_RESUMED;
	}
}

/* The witness has to be in the group before the job is. */
static bool await_start(int link_fd)
{
	struct pollfd link = { link_fd, POLLIN, 0 };
	int signal;

	while (clock_poll(&link, 1, NEVER) == 0)
		;
	return link_receive(link_fd, &signal) == LINK_START;
}

static int start_job(struct keeper *keeper)
{
	int r = launch_prepare(keeper->run);

	prctl(PR_SET_CHILD_SUBREAPER, 1);
	sentry_open(&keeper->sentry, keeper->run);
	if (!await_start(keeper->link_fd))
		_exit(0);
	if (r == 0)
		r = launch_start(keeper->run);
	if (r < 0)
		return r;

	/* The job stays in the caller's group and session, where the terminal's signals find it. */
	setsid();
	prctl(PR_SET_NAME, "gpudibs-keeper");
	descriptors_drop_inherited();
	sentry_begin(&keeper->sentry, true);
	keeper->sentry.family.first_is_child = true;
	return 0;
}

void keeper_run(const struct run *run, int link_fd, int signals_fd)
{
	struct keeper keeper = {
		.run = run,
		.link_fd = link_fd,
		.signals_fd = signals_fd,
		.front = getppid(),
		.group = getpgrp(),
	};
	struct sampler *sampler = run->sampler;
	int r = start_job(&keeper);

	if (r == 0) {
		keep(&keeper);
		sentry_close(&keeper.sentry);
	} else {
		say(TONE_PLAIN, "cannot start the job: %s; see ulimit -u and the free memory",
		    strerror(-r));
	}
	link_send(keeper.link_fd, LINK_FINISHED, 0);
	see_front_awake(&keeper);
	sampler_free(&sampler);
	_exit(0);
}
