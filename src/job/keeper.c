#include "job/keeper.h"

#include <sys/prctl.h>

#include "base/clock.h"
#include "job/environment.h"
#include "job/link.h"
#include "job/say.h"
#include "job/witness.h"
#include "proc/descriptors.h"
#include "proc/signals.h"
#include "proc/tracer.h"

/* A signal that comes this soon after the job's end is the one that ended it. */
#define ECHO_NS (250 * MSEC)
#define NUDGE_NS (5 * MSEC)
/* Longer than the front takes over a signal, unless it is stopped. */
#define FRONT_NS SEC

/* One signal can reach us twice, directly and through the front, in either order. */
struct hearing {
	int64_t direct_ns; /* When it came directly, if the front's word is still to come. */
	int64_t told_ns;   /* When the front last told of it. */
	bool for_us_alone; /* It may have gone to the witness too, and yet not to the job. */
};

struct keeper {
	const struct run *run;
	struct sentry *sentry;
	struct steward *steward;
	int link_fd, signals_fd;
	pid_t front, group;
	struct hearing hearings[NSIG];
	int stop_signal;
	unsigned int stops_unanswered; /* The front may be stopped, or about to stop itself. */
};

bool keeper_reap(struct sentry *sentry, int *stop_signal)
{
	bool stopped =
		launch_reap(sentry->run, &sentry->family, &sentry->steward->scout, stop_signal);

	if (sentry->run->record->ended_ns)
		ending_wake(&sentry->ending);
	return stopped;
}

static void heed_after_end(struct sentry *sentry, bool to_group)
{
	if (clock_now_ns() - sentry->run->record->ended_ns > ECHO_NS)
		sentry_hurry(sentry);
	else if (!to_group && sentry->ending.orphans == ORPHANS_WAIT)
		ending_order(&sentry->ending, 0, sentry->run->policy->grace_ns);
}

bool keeper_relay(struct sentry *sentry, int signal, pid_t group)
{
	struct record *record = sentry->run->record;

	if (record_interruption(record, signal) && record->ended_ns)
		heed_after_end(sentry, group >= 0);
	if (record->ended_ns || getpgid(record->job.pid) == group)
		return false;
	if (group >= 0 && record->anchored)
		return killpg(record->job.pid, signal) == 0;
	return family_signal_first(&sentry->family, signal) == 0;
}

/* One that came to us by pid has most likely come to the front too, which knows more about it. */
static void hear_directly(struct keeper *keeper, int signal, struct sender sender)
{
	struct record *record = keeper->run->record;
	struct hearing *hearing = &keeper->hearings[signal];
	bool ends = signal_asks_to_end(signal);

	(void)record_interruption(record, signal);
	hearing->for_us_alone = ends && witness_is_known_to(sender);
	if (ends && (record->ended_ns || keeper->link_fd < 0))
		(void)keeper_relay(keeper->sentry, signal, -1);
	else
		hearing->direct_ns = hearing->direct_ns ?: clock_now_ns();
}

/* We are outside the group. What both we and the witness got went to every pid, the job's too. */
static void hear_of(struct keeper *keeper, int signal, bool to_group)
{
	struct hearing *hearing = &keeper->hearings[signal];
	pid_t group = hearing->direct_ns ? getpgid(keeper->run->record->job.pid) : keeper->group;

	/* A request to end had better come twice than never. */
	if (hearing->direct_ns && hearing->for_us_alone)
		to_group = false;
	*hearing = (struct hearing){ .told_ns = clock_now_ns() };
	(void)keeper_relay(keeper->sentry, signal, to_group ? group : -1);
}

/* Passes on the requests to end that the front has said nothing of. Returns when to call again. */
static int64_t relay_overdue(struct keeper *keeper)
{
	int64_t next_ns = NEVER;

	for (int signal = 1; signal < NSIG; signal++) {
		struct hearing *hearing = &keeper->hearings[signal];
		int64_t due_ns = hearing->direct_ns + FRONT_NS;

		if (!hearing->direct_ns)
			continue;
		if (clock_now_ns() < due_ns) {
			next_ns = earlier(next_ns, due_ns);
			continue;
		}
		if (signal_asks_to_end(signal) && hearing->direct_ns - hearing->told_ns > ECHO_NS)
			(void)keeper_relay(keeper->sentry, signal, -1);
		hearing->direct_ns = 0;
	}
	return next_ns;
}

static void hear_signals(struct keeper *keeper)
{
	struct sender sender;

	for (int signal; (signal = signals_read_signed(keeper->signals_fd, &sender));) {
		if (signal != SIGCHLD && sender.pid != keeper->front)
			hear_directly(keeper, signal, sender);
		if (signal == SIGCHLD && keeper_reap(keeper->sentry, &keeper->stop_signal)) {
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
		lease->claim.root = keeper->sentry->family.self;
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
			hear_signals(keeper);
			hear_of(keeper, signal, word == LINK_GROUP_SIGNAL);
		} else if (word == LINK_RESUMED) {
			keeper->stops_unanswered--;
		} else if (word == LINK_CRASHED) {
			carry_on_alone(keeper);
		} else if (word == LINK_GONE) {
			/* Whoever kills the front means the job. */
			close_fd(&keeper->link_fd);
			sentry_hurry(keeper->sentry);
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
	while (sentry_advance(keeper->sentry)) {
		struct pollfd fds[] = { { keeper->signals_fd, POLLIN, 0 },
					{ keeper->link_fd, POLLIN, 0 } };

		sentry_sleep(keeper->sentry, fds,
			     earlier(nudge_front(keeper), relay_overdue(keeper)));
		if (fds[0].revents)
			hear_signals(keeper);
		if (fds[1].revents)
			hear_front(keeper);
	}
}

/* With the front gone, nobody could end our wait for a reader of the verdict. */
static void conclude(struct keeper *keeper)
{
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	if (getppid() != keeper->front)
		raise(SIGTERM);
	sentry_close(keeper->sentry);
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

/*
 * The job stays in the caller's group and session, where the terminal's signals find it. It may
 * be too young for those that we got there; if not, it has them blocked and they merge.
 */
static void leave_group(const struct keeper *keeper)
{
	sigset_t pending;

	setsid();
	if (sigpending(&pending) < 0)
		sigfillset(&pending);
	for (int signal = 1; signal <= SIGRTMAX; signal++)
		if (signal != SIGCHLD && sigismember(&pending, signal) && signal_discard(signal))
			kill(keeper->run->record->job.pid, signal);
}

/* The job is still at its gate, so nothing that it does is missed. */
static int take_charge(struct keeper *keeper)
{
	struct sentry *sentry = keeper->sentry;
	const struct run *run = keeper->run;
	pid_t tracer = 0;
	int tracer_fd = run->policy->trace ? tracer_start(run->record->job.pid, &tracer) : -1;

	if (run->policy->trace && tracer_fd < 0)
		return tracer_fd;
	sentry_open(sentry, run);
	sentry_begin(sentry, true);
	sentry->family.first_is_child = true;
	sentry->family.helper = tracer;
	steward_open(keeper->steward, run, &sentry->ending, tracer_fd);
	sentry->steward = keeper->steward;
	return 0;
}

/* It was never the job. If the front came to reap it as such, it would pass on its status. */
static void call_off(struct record *record)
{
	if (process_signal_child(record->job.pid, SIGKILL) == 0)
		process_reap(record->job.pid, clock_after(PROCESS_EXIT_NS));
	record->job = (struct process_ref){ 0 };
}

static int start_job(struct keeper *keeper, struct gate *gate, struct error *error)
{
	prctl(PR_SET_CHILD_SUBREAPER, 1);

	int r = environment_prepare(keeper->run) ?: launch_start(keeper->run, gate, error);

	if (r == 0) {
		leave_group(keeper);
		prctl(PR_SET_NAME, "gpudibs-keeper");
		r = take_charge(keeper);
	}
	if (r < 0)
		call_off(keeper->run->record);
	launch_leave_gate(gate);
	descriptors_drop_inherited();
	return r;
}

void keeper_run(const struct run *run, struct gate gate, int link_fd, int signals_fd)
{
	/* These are large, and a page that is touched before the job's fork costs twice. */
	struct sentry sentry;
	struct steward steward;
	struct keeper keeper = {
		.run = run,
		.sentry = &sentry,
		.steward = &steward,
		.link_fd = link_fd,
		.signals_fd = signals_fd,
		.front = getppid(),
		.group = getpgrp(),
	};
	struct sampler *sampler = run->sampler;
	struct error error = { "" };
	int r = start_job(&keeper, &gate, &error);

	if (r == 0) {
		keep(&keeper);
		conclude(&keeper);
	} else if (*error.text) {
		say(TONE_PLAIN, "%s", error.text);
	} else {
		say(TONE_PLAIN, "cannot start the job: %s; " SHORTAGE_REMEDY, strerror(-r));
	}
	run->record->concluded = true;
	link_send(keeper.link_fd, LINK_FINISHED, 0);
	see_front_awake(&keeper);
	sampler_free(&sampler);
	_exit(0);
}
