/* A segment goes when its owner has died, at whatever point and wherever, and never before. */
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/stat.h>

#include "trial.h"

#define INITIAL_PID_NAMESPACE 0xeffffffcU
#define ALICE 61001
#define BOB 61002

static void create_and_linger(void)
{
	create_segment(MIB);
	linger();
}

static void open_and_linger(void)
{
	open_segment(0);
	linger();
}

static void expect_it_goes_with(pid_t owner)
{
	expect(gpudibs_shm_reclaim(), 0);
	expect(kill(owner, SIGKILL), 0);
	await_zombie(owner);
	expect(gpudibs_shm_reclaim(), 1);
	expect(count_segments(), 0);
}

static void it_is_reclaimed_though_others_have_it_open(void)
{
	pid_t owner = start_ready(create_and_linger);

	start_ready(open_and_linger);
	kill(owner, SIGSTOP);
	expect_it_goes_with(owner);
}

static void create_and_close(void)
{
	gpudibs_shm_close(create_segment(1));
}

static void the_next_create_or_open_reclaims_it(void)
{
	struct gpudibs_shm *shm = NULL;

	kill_and_reap(start_ready(create_and_linger));
	expect(count_segments(), 1);
	create_and_close();
	expect(count_segments(), 0);

	kill_and_reap(start_ready(create_and_linger));
	expect(gpudibs_shm_open(stage->name, GPUDIBS_SHM_ADOPT, &shm), -ENOENT);
	expect(count_segments(), 0);

	/* However lately it has looked, it looks again before it fails. */
	kill_and_reap(start_ready(create_and_linger));
	gpudibs_shm_close(create_segment(SHM_BYTES - MIB));
}

static void *create_until_told(void *unused)
{
	for (int i = 0; i < 100 && !stage->go; i++) {
		create_segment(1);
		usleep(100);
	}
	return unused;
}

static void outlive_the_parent(void)
{
	prctl(PR_SET_PDEATHSIG, 0);
	stage->calls++;
	await(stage->go == 2);
}

static void fork_amid_creations(void)
{
	pthread_t thread = start_thread(create_until_told, NULL);

	await(count_segments());
	for (int i = 0; i < 30; i++)
		start(outlive_the_parent);
	stage->go = 1;
	finish_thread(thread);
	await(stage->calls == 30);
}

static void the_owners_children_do_not_keep_it(void)
{
	expect(reap(start(fork_amid_creations)), 0);
	expect(gpudibs_shm_reclaim() > 0, true);
	expect(count_segments(), 0);
	stage->go = 2;
}

static void *create_one(void *unused)
{
	create_segment(1);
	return unused;
}

static void outlive_the_creating_thread(void)
{
	finish_thread(start_thread(create_one, NULL));
	for (int fd = 3; fd < 100; fd++)
		close(fd);
	linger();
}

static void it_needs_neither_its_thread_nor_a_descriptor(void)
{
	expect_it_goes_with(start_ready(outlive_the_creating_thread));
}

static void it_goes_with_an_heir_that_never_opened_it(void)
{
	struct gpudibs_shm *shm = create_segment(1);
	pid_t heir = start_worker();

	expect(gpudibs_shm_hand_over(shm, heir), 0);
	gpudibs_shm_close(shm);
	expect_it_goes_with(heir);
}

/* Uses every way in which a title changes. */
static void live_a_life(void)
{
	if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) < 0)
		_exit(1);
	raise(SIGSTOP);
	gpudibs_shm_close(create_segment(1));

	struct gpudibs_shm *made = create_segment(8192), *adopted = open_segment(GPUDIBS_SHM_ADOPT);

	*(char *)gpudibs_shm_get_data(made) = 1;
	gpudibs_shm_close(made);
	expect(gpudibs_shm_hand_over(adopted, getppid()), 0);
	stage->go = 1;
	gpudibs_shm_close(adopted);
}

/* Stops it at its @steps-th entry to or exit from a system call. Returns 0 if it has no such. */
static pid_t start_and_step(int steps)
{
	int status = 0;

	stage->go = 0;
	*stage->name = '\0';

	pid_t pid = start(live_a_life);

	waitpid(pid, &status, 0);
	if (!WIFSTOPPED(status))
		skip("ptrace is forbidden here");
	while (steps-- && WIFSTOPPED(status)) {
		expect(ptrace(PTRACE_SYSCALL, pid, NULL, NULL), 0);
		waitpid(pid, &status, 0);
	}
	expect(WIFSTOPPED(status) || status == 0, true);
	return WIFSTOPPED(status) ? pid : 0;
}

static void collect_the_legacy(void)
{
	expect(gpudibs_shm_reclaim() >= 0, true);
	if (stage->go || count_segments()) {
		struct gpudibs_shm *shm = open_segment(0);

		expect(*(char *)gpudibs_shm_get_data(shm), 1);
		gpudibs_shm_close(shm);
	}
	expect(count_segments(), 0);
}

static void a_kill_at_any_step_loses_and_leaks_nothing(void)
{
	int steps = 0;

	for (pid_t pid; (pid = start_and_step(steps)); steps++) {
		kill_and_reap(pid);
		collect_the_legacy();
	}
	expect(steps > 100, true);
}

static void a_reclaim_at_any_step_harms_nothing(void)
{
	int steps = 0;

	for (pid_t pid; (pid = start_and_step(steps)); steps++) {
		expect(gpudibs_shm_reclaim() >= 0, true);
		expect(ptrace(PTRACE_DETACH, pid, NULL, NULL), 0);
		expect(reap(pid), 0);
		collect_the_legacy();
	}
	expect(steps > 100, true);
}

static void reclaim_and_linger(void)
{
	stage->value = gpudibs_shm_reclaim();
	linger();
}

/* Its first process has the pid that the owner has in another. */
static int reclaim_in_a_container(void)
{
	kill_container(start_container(reclaim_and_linger));
	return stage->value;
}

static void an_owner_is_judged_from_any_pid_namespace(void)
{
	struct gpudibs_shm *ours = create_segment(1);
	pid_t container = start_container(create_and_linger);

	expect(gpudibs_shm_reclaim(), 0);
	expect(reclaim_in_a_container(), 0);
	kill_container(container);
	expect(reclaim_in_a_container(), 1);
	expect(exists(gpudibs_shm_get_name(ours)), true);
	gpudibs_shm_close(ours);
}

static void hand_over_and_linger(void)
{
	expect(gpudibs_shm_hand_over(create_segment(1), start_worker()), 0);
	linger();
}

static void an_heir_out_of_sight_is_never_taken_for_dead(void)
{
	pid_t container = start_container(hand_over_and_linger);
	struct stat own;

	expect(gpudibs_shm_reclaim(), 0);
	expect(reclaim_in_a_container(), 0);
	kill_container(container);
	if (stat("/proc/self/ns/pid", &own) < 0 || own.st_ino != INITIAL_PID_NAMESPACE)
		skip("only the first PID namespace can prove the death of an heir in another");
	expect(gpudibs_shm_reclaim(), 1);
}

static void become(uid_t uid)
{
	expect(setresuid(uid, uid, uid), 0);
}

static void create_as_alice(void)
{
	become(ALICE);
	create_segment(1);
}

static void try_as_bob(void)
{
	struct gpudibs_shm *shm = NULL;

	become(BOB);
	expect(gpudibs_shm_open(stage->name, GPUDIBS_SHM_ADOPT, &shm), -EACCES);
	expect(gpudibs_shm_reclaim(), 0);
}

static void reclaim_as_alice(void)
{
	become(ALICE);
	expect(gpudibs_shm_reclaim(), 1);
}

static void try_to_be_alice(void)
{
	_exit(setuid(ALICE) < 0);
}

static void each_user_reclaims_only_their_own(void)
{
	if (reap(start(try_to_be_alice)))
		skip("only root can act as other users");
	expect(reap(start(create_as_alice)), 0);
	expect(reap(start(try_as_bob)), 0);
	expect(gpudibs_shm_reclaim(), 0);
	expect(reap(start(reclaim_as_alice)), 0);
}

const struct trial owner_trials[] = {
	TRIAL(it_is_reclaimed_though_others_have_it_open),
	TRIAL(the_next_create_or_open_reclaims_it),
	TRIAL(the_owners_children_do_not_keep_it),
	TRIAL(it_needs_neither_its_thread_nor_a_descriptor),
	TRIAL(it_goes_with_an_heir_that_never_opened_it),
	TRIAL(a_kill_at_any_step_loses_and_leaks_nothing),
	TRIAL(a_reclaim_at_any_step_harms_nothing),
	TRIAL(an_owner_is_judged_from_any_pid_namespace),
	TRIAL(an_heir_out_of_sight_is_never_taken_for_dead),
	TRIAL(each_user_reclaims_only_their_own),
	{ 0 },
};
