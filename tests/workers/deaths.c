/* The diagnosis that a loader's user gets. */
#include <sys/prctl.h>

#include "trial.h"

#define SHM_REMEDY "workers x prefetch x batch"
#define TRACEBACK "Run with no workers for a traceback"

/* Returns its pid once it has died. */
static pid_t run_under(struct gpudibs_workers *workers, void (*work)(void))
{
	pid_t pid = start(work);

	expect(gpudibs_workers_add(workers, 0, &pid, 1), 0);
	await_zombie(pid);
	return pid;
}

static void diagnose(void (*work)(void), int status, const char *cause, const char *words)
{
	struct gpudibs_workers *workers = watch(NULL, 0);

	expect_death(workers, run_under(workers, work), status, cause, words);
	gpudibs_workers_free(workers);
}

static void fail(void)
{
	prctl(PR_SET_NAME, "decoder");
	_exit(1);
}

static void a_failing_exit_gets_the_name_and_a_remedy(void)
{
	diagnose(fail, EXITED(1), "exit", "(decoder) exited with status 1. " TRACEBACK);
}

static void a_crash_gets_a_remedy(void)
{
	diagnose(segfault, SIGSEGV, "crash", TRACEBACK);
	diagnose(abort, SIGABRT, "crash", TRACEBACK);
}

static void every_fatal_signal_is_told(void)
{
	const int signals[] = { SIGTERM, SIGINT, SIGHUP, SIGPIPE, SIGALRM, SIGUSR2, SIGRTMIN + 1 };
	struct gpudibs_workers *workers = watch(NULL, 0);

	for (size_t i = 0; i < ARRAY_SIZE(signals); i++) {
		signal(signals[i], SIG_DFL);

		pid_t pid = start_worker();

		expect(gpudibs_workers_add(workers, 0, &pid, 1), 0);
		kill(pid, signals[i]);
		expect_death(workers, pid, signals[i], "unknown", "died of SIG");
	}
	gpudibs_workers_free(workers);
}

static void overfill(void)
{
	memset(map_sparse("batch", 2 * SHM_BYTES), 1, 2 * SHM_BYTES);
}

static void overfill_and_tidy_up(void)
{
	expect(gpudibs_worker_install_handlers(0), 0);
	expect(gpudibs_worker_register_segment("batch"), 0);
	await(stage->go);
	overfill();
}

static void watch_the_overfilling(void)
{
	pid_t pid = start(overfill_and_tidy_up);
	struct gpudibs_workers *workers = watch(&pid, 1);

	stage->pid = pid;
	raise(SIGSTOP);
	expect_death(workers, pid, SIGBUS, "shm_full",
		     "most likely because /dev/shm is full (16 MiB, peak 16 MiB");
}

/* The parent is stopped throughout, so it cannot have seen the level. */
static void a_full_shm_is_blamed_though_it_is_empty_again(void)
{
	pid_t parent = start(watch_the_overfilling);
	char path[64], byte;

	expect(waitpid(parent, NULL, WUNTRACED), parent);
	stage->go = 1;
	text_format(path, "/proc/%d/exe", (int)stage->pid);
	await(readlink(path, &byte, 1) < 0);
	expect(count_segments(), 0);
	kill(parent, SIGCONT);
	expect(reap(parent), 0);
}

static void a_full_shm_is_blamed_with_no_handlers(void)
{
	diagnose(overfill, SIGBUS, "shm_full", SHM_REMEDY);
}

static void fill_and_stay(void)
{
	memset(map_sparse("batch", SHM_BYTES), 1, SHM_BYTES);
	linger();
}

/* The news waits, and the room comes back, before anybody asks. */
static void the_evidence_is_that_of_the_death(void)
{
	struct gpudibs_workers *workers = watch(NULL, 0);
	pid_t hog = start_ready(fill_and_stay), pid = run_under(workers, overfill);

	await(has_news(workers));
	kill_and_reap(hog);
	expect(shm_unlink("batch"), 0);
	expect_death(workers, pid, SIGBUS, "shm_full", "largest: batch");
	gpudibs_workers_free(workers);
}

static void ask_for_too_much(void)
{
	struct gpudibs_shm *shm = NULL;

	expect(gpudibs_shm_create(2 * SHM_BYTES, 0, &shm), -ENOSPC);
	_exit(2);
}

static void an_exit_after_a_refusal_is_blamed_on_shm(void)
{
	diagnose(ask_for_too_much, EXITED(2), "shm_full", "a segment needed 32 MiB");
	expect(count_segments(), 0);
}

static void read_past_the_end(void)
{
	char *data = map_sparse("cut", MIB);

	expect(gpudibs_worker_install_handlers(0), 0);
	expect(truncate("/dev/shm/cut", 0), 0);
	*(volatile char *)data = 1;
}

static void a_truncated_file_is_not_blamed_on_shm(void)
{
	diagnose(read_past_the_end, SIGBUS, "crash", "shared memory had room. " TRACEBACK);
}

static void create_and_die(void)
{
	create_segment(MIB);
	raise(SIGKILL);
}

static void a_dead_workers_segments_go_with_the_news(void)
{
	diagnose(create_and_die, SIGKILL, "", "SIGKILL");
	expect(count_segments(), 0);
}

const struct trial death_trials[] = {
	TRIAL(a_failing_exit_gets_the_name_and_a_remedy),
	TRIAL(a_crash_gets_a_remedy),
	TRIAL(every_fatal_signal_is_told),
	TRIAL(a_full_shm_is_blamed_though_it_is_empty_again),
	TRIAL(a_full_shm_is_blamed_with_no_handlers),
	TRIAL(the_evidence_is_that_of_the_death),
	TRIAL(an_exit_after_a_refusal_is_blamed_on_shm),
	TRIAL(a_truncated_file_is_not_blamed_on_shm),
	TRIAL(a_dead_workers_segments_go_with_the_news),
	{ 0 },
};
