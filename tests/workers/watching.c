/* Who is watched, and that each death is told once, whoever reaps it. */
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "trial.h"

#define CROWD 40
#define THREADS 4

static struct gpudibs_workers *inherited;

static void nothing(void)
{
}

/* Whether a pidfd gives the status of one that has been reaped. */
static bool kernel_keeps_statuses(void)
{
	uint64_t facts[8] = { 1 << 3 };
	pid_t pid = start(nothing);
	scoped_fd int fd = (int)syscall(434, pid, 0);

	reap(pid);
	return ioctl(fd, _IOWR(0xff, 11, facts), facts) == 0 && (facts[0] & 1 << 3);
}

/* With @sure false, it may be that nobody could know the status. */
static void expect_end(struct gpudibs_workers *workers, pid_t pid, int status, bool sure)
{
	struct gpudibs_event *death = await_death(workers);

	expect(gpudibs_event_get_pid(death), pid);
	if (sure || gpudibs_event_get_wait_status(death) != -ENODATA)
		expect(gpudibs_event_get_wait_status(death), status);
	else
		expect_words(gpudibs_event_get_message(death), "could not be read");
	gpudibs_event_free(death);
}

static void a_death_is_told_once_and_not_reaped(void)
{
	pid_t pids[] = { start_worker(), start_worker(), start_worker() };
	struct gpudibs_workers *workers = watch(pids, 3);
	struct gpudibs_event *death = NULL;

	expect_no_death(workers);
	end_with(pids[0], 0);
	await_zombie(pids[0]);
	expect_no_death(workers);

	/* There is no waiting for the thread. */
	end_with(pids[2], 3);
	await_zombie(pids[2]);
	expect(gpudibs_workers_check(workers, NULL, &death), 1);
	expect(gpudibs_event_get_wait_status(death), EXITED(3));
	gpudibs_event_free(death);
	expect_no_death(workers);
	expect(gpudibs_workers_add(workers, 1, &pids[2], 1), -EEXIST);

	end_with(pids[1], 255);
	expect_death(workers, pids[1], EXITED(255), "exit", "exited with status 255");
	gpudibs_workers_free(workers);
	expect(reap(pids[0]), 0);
	expect(reap(pids[1]), EXITED(255));
	expect(reap(pids[2]), EXITED(3));
}

static void one_that_died_before_it_was_added_is_told(void)
{
	pid_t pid = start_worker();

	end_with(pid, 4);
	await_zombie(pid);

	struct gpudibs_workers *workers = watch(&pid, 1);

	expect(has_news(workers), true);
	reap(pid);
	expect_death(workers, pid, EXITED(4), "exit", "status 4");
	expect(gpudibs_workers_add(workers, 0, &pid, 1), -ECHILD);
	expect_words(gpudibs_last_error(), "reaped already");
	gpudibs_workers_free(workers);
}

static void groups_are_forgotten_apart(void)
{
	pid_t pids[] = { start_worker(), start_worker(), start_worker() };
	struct gpudibs_workers *workers = watch(pids, 2);
	struct gpudibs_event *death = NULL;
	uint64_t group = 0;

	expect(gpudibs_workers_add(workers, UINT64_MAX, &pids[2], 1), 0);
	end_with(pids[0], 1);
	await(has_news(workers));
	expect(gpudibs_workers_forget(workers, 0), 0);
	expect(gpudibs_workers_forget(workers, 0), -ENOENT);
	kill_and_reap(pids[1]);
	expect_no_death(workers);

	end_with(pids[2], 1);
	await(has_news(workers));
	expect(gpudibs_workers_check(workers, &group, &death), 1);
	expect(group, UINT64_MAX);
	gpudibs_event_free(death);
	gpudibs_workers_free(workers);
}

static void a_stopped_worker_is_not_dead(void)
{
	pid_t pid = start_worker();
	struct gpudibs_workers *workers = watch(&pid, 1);
	siginfo_t info;

	kill(pid, SIGSTOP);
	expect(waitid(P_PID, (id_t)pid, &info, WSTOPPED | WNOWAIT), 0);
	expect_no_death(workers);
	kill(pid, SIGKILL);
	expect_death(workers, pid, SIGKILL, "", "SIGKILL");
	gpudibs_workers_free(workers);
}

/* Ends workers that are reaped at once, by us or by the kernel. */
static void end_unseen(bool sure)
{
	struct gpudibs_workers *workers = watch(NULL, 0);

	for (int code = 0; code < 4; code++) {
		struct gpudibs_event *death = NULL;
		pid_t pid = start_worker();

		expect(gpudibs_workers_add(workers, 0, &pid, 1), 0);
		end_with(pid, code);
		waitpid(pid, NULL, 0);
		await(kill(pid, 0) < 0);
		if (code) {
			expect_end(workers, pid, EXITED(code), sure);
		} else if (gpudibs_workers_check(workers, NULL, &death)) {
			expect(sure, false);
			expect(gpudibs_event_get_wait_status(death), -ENODATA);
			gpudibs_event_free(death);
		}
	}
	expect_no_death(workers);
	gpudibs_workers_free(workers);
}

static void one_that_the_caller_reaps_is_told(void)
{
	end_unseen(kernel_keeps_statuses());
}

static void one_is_told_with_sigchld_ignored(void)
{
	bool sure = kernel_keeps_statuses();

	signal(SIGCHLD, SIG_IGN);
	end_unseen(sure);
}

static void serve_forks(void)
{
	stage->pid = start_worker();
	stage->ready++;
	await(stage->go);
	reap(stage->pid);
}

static void a_grandchild_is_watched(void)
{
	bool sure = kernel_keeps_statuses();

	for (int reaped = 0; reaped < 2; reaped++) {
		stage->go = reaped;

		pid_t server = start_ready(serve_forks), pid = stage->pid;
		struct gpudibs_workers *workers = watch(&pid, 1);

		end_with(pid, 9);
		expect_end(workers, pid, EXITED(9), sure || !reaped);
		stage->go = 1;
		expect(reap(server), 0);
		gpudibs_workers_free(workers);
	}
}

static void reuse_a_pid(void)
{
	bool sure = kernel_keeps_statuses();
	pid_t pid = start_worker();
	struct gpudibs_workers *workers = watch(&pid, 1);
	int64_t born_ns = clock_now_ns();
	scoped_fd int last = open("/proc/sys/kernel/ns_last_pid", O_WRONLY | O_CLOEXEC);

	/* Start times are in ticks, and no machine goes through all its pids in one. */
	await(clock_now_ns() - born_ns > 20 * MSEC);
	end_with(pid, 5);
	reap(pid);
	stage->value = last >= 0 && dprintf(last, "%d", pid - 1) > 0;
	if (!stage->value)
		linger();
	expect(start_worker(), pid);
	expect(gpudibs_workers_add(workers, 1, &pid, 1), 0);
	expect_end(workers, pid, EXITED(5), sure);
	expect_no_death(workers);
	end_with(pid, 6);
	expect_end(workers, pid, EXITED(6), true);
	linger();
}

static void a_reused_pid_is_another_worker(void)
{
	kill_container(start_container(reuse_a_pid));
	if (!stage->value)
		skip("the next pid cannot be chosen here");
}

static void *add_and_collect(void *workers)
{
	for (int i = 0; i < CROWD / THREADS; i++) {
		pid_t pid = start_worker();

		expect(gpudibs_workers_add(workers, (uint64_t)pid, &pid, 1), 0);
		end_with(pid, pid % 200 + 1);
	}
	/* A worker would get a SIGKILL at the end of the thread that forked it. */
	for (int64_t until_ns = clock_after(PATIENCE_NS); stage->calls < CROWD; usleep(200)) {
		struct gpudibs_event *death = NULL;
		uint64_t pid = 0;

		expect(clock_now_ns() < until_ns, true);
		if (gpudibs_workers_check(workers, &pid, &death) == 0)
			continue;
		expect(gpudibs_event_get_wait_status(death), EXITED((int)pid % 200 + 1));
		expect(reap((pid_t)pid), EXITED((int)pid % 200 + 1));
		expect(gpudibs_workers_forget(workers, pid), 0);
		gpudibs_event_free(death);
		stage->calls++;
	}
	return NULL;
}

static void threads_share_a_watchdog(void)
{
	struct gpudibs_workers *workers = watch(NULL, 0);
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++)
		threads[i] = start_thread(add_and_collect, workers);
	for (int i = 0; i < THREADS; i++)
		finish_thread(threads[i]);
	expect_no_death(workers);
	gpudibs_workers_free(workers);
}

static void more_workers_than_descriptors_are_watched(void)
{
	struct rlimit limit = { 0 };
	pid_t pids[CROWD];

	for (int i = 0; i < CROWD; i++)
		pids[i] = start_worker();
	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = 32;
	setrlimit(RLIMIT_NOFILE, &limit);

	struct gpudibs_workers *workers = watch(pids, CROWD);

	for (int i = CROWD; i--;) {
		end_with(pids[i], i + 1);
		await_zombie(pids[i]);
		expect(gpudibs_workers_add(workers, 0, NULL, 0), 0);
		expect_end(workers, pids[i], EXITED(i + 1), true);
	}
	getrlimit(RLIMIT_NOFILE, &limit);
	expect(limit.rlim_cur, 32);
	gpudibs_workers_free(workers);
}

static void use_the_parents(void)
{
	struct gpudibs_event *death = NULL;

	expect(gpudibs_workers_check(inherited, NULL, &death), -ECHILD);
	expect(gpudibs_workers_add(inherited, 0, NULL, 0), -ECHILD);
	expect(gpudibs_workers_forget(inherited, 0), -ECHILD);
	expect(gpudibs_workers_get_fd(inherited), -ECHILD);
	gpudibs_workers_free(inherited);
}

static void a_child_of_fork_cannot_disturb_it(void)
{
	pid_t pid = start_worker();

	inherited = watch(&pid, 1);
	expect(reap(start(use_the_parents)), 0);
	end_with(pid, 1);
	expect_end(inherited, pid, EXITED(1), true);
	gpudibs_workers_free(inherited);
}

static void it_takes_no_signal_and_leaves_nothing(void)
{
	int descriptors = count_entries("/proc/self/fd");
	struct gpudibs_workers *workers = watch(NULL, 0);
	pid_t pid = start_worker();

	/* We blocked it after the thread began, which would die of it if it had not. */
	expect(gpudibs_workers_add(workers, 0, &pid, 1), 0);
	kill(getpid(), SIGUSR1);
	end_with(pid, 1);
	await(has_news(workers));
	gpudibs_workers_free(workers);
	await(count_entries("/proc/self/task") == 1);
	expect(count_entries("/proc/self/fd"), descriptors);
}

static void bad_input_adds_nobody(void)
{
	struct gpudibs_workers *workers = watch(NULL, 0);
	struct gpudibs_event *death = NULL;
	pid_t pid = start_worker();

	expect(gpudibs_workers_new(NULL), -EINVAL);
	expect(gpudibs_workers_add(NULL, 0, &pid, 1), -EINVAL);
	expect(gpudibs_workers_add(workers, 1, NULL, 1), -EINVAL);
	expect(gpudibs_workers_add(workers, 1, &pid, SIZE_MAX), -EINVAL);
	expect(gpudibs_workers_add(workers, 1, (pid_t[]){ pid, 0 }, 2), -EINVAL);
	expect(gpudibs_workers_add(workers, 1, (pid_t[]){ pid, -1 }, 2), -EINVAL);
	expect(gpudibs_workers_add(workers, 1, (pid_t[]){ pid, pid }, 2), -EEXIST);
	expect(gpudibs_workers_add(workers, 1, (pid_t[]){ pid, INT32_MAX }, 2), -ECHILD);
	expect(gpudibs_workers_add(workers, 1, (pid_t[]){ pid, getpid() }, 2), -ECHILD);
	expect(gpudibs_workers_add(workers, 1, (pid_t[]){ pid, getppid() }, 2), -ECHILD);
	expect_words(gpudibs_last_error(), "no descendant");
	expect(gpudibs_workers_forget(workers, 1), -ENOENT);
	expect(gpudibs_workers_forget(NULL, 0), -EINVAL);
	expect(gpudibs_workers_get_fd(NULL), -EINVAL);
	expect(gpudibs_workers_check(NULL, NULL, &death), -EINVAL);
	expect(gpudibs_workers_check(workers, NULL, NULL), -EINVAL);
	kill_and_reap(pid);
	expect_no_death(workers);
	expect(gpudibs_workers_forget(workers, 0), 0);
	gpudibs_workers_free(workers);
	gpudibs_workers_free(NULL);
}

const struct trial watching_trials[] = {
	TRIAL(a_death_is_told_once_and_not_reaped),
	TRIAL(one_that_died_before_it_was_added_is_told),
	TRIAL(groups_are_forgotten_apart),
	TRIAL(a_stopped_worker_is_not_dead),
	TRIAL(one_that_the_caller_reaps_is_told),
	TRIAL(one_is_told_with_sigchld_ignored),
	TRIAL(a_grandchild_is_watched),
	TRIAL(a_reused_pid_is_another_worker),
	TRIAL(threads_share_a_watchdog),
	TRIAL(more_workers_than_descriptors_are_watched),
	TRIAL(a_child_of_fork_cannot_disturb_it),
	TRIAL(it_takes_no_signal_and_leaves_nothing),
	TRIAL(bad_input_adds_nobody),
	{ 0 },
};
