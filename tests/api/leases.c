#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "trial.h"

static int index_of(const struct gpudibs_lease *lease, size_t position)
{
	return gpudibs_gpu_get_index(gpudibs_lease_get_gpu(lease, position));
}

static void expect_state(int gpu, const char *state)
{
	struct gpudibs_snapshot *snapshot;

	expect(gpudibs_snapshot_take(context, &snapshot), 0);
	expect_text(gpudibs_gpu_get_state(gpudibs_snapshot_get_gpu(snapshot, (size_t)gpu)), state);
	gpudibs_snapshot_free(snapshot);
}

static void a_lease_changes_the_environment_only_when_asked(void)
{
	struct gpudibs_lease *lease = take_lease(0, "2,0");

	expect(index_of(lease, 0) * 10 + index_of(lease, 1), 20);
	expect(gpudibs_lease_get_gpu(lease, 2), NULL);
	expect_state(2, "leased");
	expect(getenv("CUDA_VISIBLE_DEVICES"), NULL);

	expect(gpudibs_lease_export(lease), 0);
	expect_text(getenv("GPUDIBS_LEASE_ID"), gpudibs_lease_get_id(lease));
	shell("test $(gpudibs-sim devices | cut -c1 | tr -d '\\n') = 20");

	struct gpudibs_lease *inner = take_lease(1, NULL);

	expect(index_of(inner, 0), 2);
	gpudibs_lease_release(inner);
	gpudibs_lease_release(lease);
	expect_state(2, "free");
}

static void a_refusal_says_why(void)
{
	pid_t job = spawn("exec gpudibs run --gpus all --note sweep sh -c 'echo; exec sleep 600'");
	struct gpudibs_lease *lease = NULL;

	expect(try_lease(1, NULL, 0, &lease), -ETIMEDOUT);
	expect_text(gpudibs_last_error(), "\"sweep\"");
	expect(try_lease(3, NULL, -1, &lease), -ENODEV);
	expect_text(gpudibs_last_error(), "this machine has 2");
	expect(try_lease(0, "7", -1, &lease) < 0, true);
	setenv("CUDA_VISIBLE_DEVICES", "", 1);
	expect(try_lease(0, NULL, -1, &lease), -ENODEV);
	expect_text(gpudibs_last_error(), "hides every GPU");
	expect(lease, NULL);
	kill(job, SIGTERM);
	expect(waitpid(job, NULL, 0), job);
}

static void a_limit_on_file_size_is_an_error_and_no_signal(void)
{
	struct gpudibs_lease *lease;
	struct rlimit limit;

	expect(getrlimit(RLIMIT_FSIZE, &limit), 0);
	expect(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 0, limit.rlim_max }), 0);

	int r = try_lease(1, NULL, 0, &lease);

	expect(setrlimit(RLIMIT_FSIZE, &limit), 0);
	expect(r, -EFBIG);
	expect_text(gpudibs_last_error(), strerror(EFBIG));
}

static void bad_requests_are_refused(void)
{
	struct gpudibs_request *request;
	int r = 0;

	expect(gpudibs_request_new(&request), 0);
	expect(gpudibs_request_set_gpus(request, 0), -EINVAL);
	expect(gpudibs_request_set_gpu_ids(request, ""), -EINVAL);
	expect(gpudibs_request_set_vendor(request, "3dfx"), -EINVAL);
	expect(gpudibs_request_set_vendor(request, "AMD"), 0);
	expect(gpudibs_request_set_export(request, "name"), -EINVAL);
	expect(gpudibs_request_tolerate(request, ""), -EINVAL);
	expect(gpudibs_request_tolerate(request, "Xorg, memory:lots"), -EINVAL);
	expect_text(gpudibs_last_error(), "'lots' is not a size");
	for (int i = 0; r == 0 && i < 10000; i++)
		r = gpudibs_request_tolerate(request, "pid:1");
	expect(r, -E2BIG);
	gpudibs_request_free(request);
}

static void a_wait_in_slices_keeps_its_place(void)
{
	struct gpudibs_lease *holder = take_lease(1, NULL), *first, *second;
	struct gpudibs_guard *guard;

	expect(gpudibs_lease_enqueue(context, NULL, &first), 0);
	await(gpudibs_lease_wait(first, 0) == -ETIMEDOUT);
	expect(gpudibs_lease_get_gpu(first, 0), NULL);
	expect(gpudibs_lease_export(first), -EINPROGRESS);
	expect(gpudibs_guard_start_on_lease(first, &guard), -EINPROGRESS);

	expect(gpudibs_lease_enqueue(context, NULL, &second), 0);
	await((gpudibs_lease_wait(first, 0), gpudibs_lease_wait(second, 0) == -ETIMEDOUT));
	expect_text(gpudibs_last_error(), "2nd in line");
	gpudibs_lease_release(holder);
	await(gpudibs_lease_wait(second, 0) < 0 && gpudibs_lease_wait(first, 0) == 0);
	gpudibs_lease_release(first);
	expect(gpudibs_lease_wait(second, PATIENCE_NS), 0);
	expect(gpudibs_lease_wait(second, 0), 0);
	gpudibs_lease_release(second);
}

static void shares_are_packed_and_kept_to_their_budgets(void)
{
	struct gpudibs_lease *first, *second, *third;
	struct gpudibs_request *request;
	struct gpudibs_guard *guard;

	expect(gpudibs_request_new(&request), 0);
	expect(gpudibs_request_set_share(request, 10), -EINVAL);
	expect(gpudibs_request_set_share(request, 512 * MIB), 0);
	expect(gpudibs_request_set_model(request, "t4"), 0);
	expect(gpudibs_lease_acquire(context, request, -1, &first), 0);
	expect(gpudibs_lease_acquire(context, request, -1, &second), 0);
	expect_text(gpudibs_gpu_get_name(gpudibs_lease_get_gpu(first, 0)), "T4");
	expect(index_of(second, 0), index_of(first, 0));
	expect(gpudibs_request_set_min_memory(request, 40960 * MIB), 0);
	expect(gpudibs_lease_acquire(context, request, -1, &third), -ENODEV);
	gpudibs_request_free(request);

	expect(gpudibs_lease_export(first), 0);
	expect(gpudibs_guard_start_on_lease(first, &guard), 0);

	pid_t child = spawn("exec gpudibs-sim use --memory 2G --ready");

	await(gpudibs_guard_get_verdict(guard) == GPUDIBS_VERDICT_DISTURBED);
	gpudibs_guard_free(guard);
	end_spawned(child);
	gpudibs_lease_release(second);
	gpudibs_lease_release(first);
}

static void *take_turns(void *data)
{
	atomic_int *holders = data;

	for (int i = 0; i < 5; i++) {
		struct gpudibs_lease *lease = take_lease(1, NULL);

		expect(++holders[index_of(lease, 0)], 1);
		usleep(1000);
		holders[index_of(lease, 0)]--;
		gpudibs_lease_release(lease);
	}
	return NULL;
}

static void threads_never_share_a_gpu(void)
{
	atomic_int holders[2] = { 0 };
	pthread_t threads[6];

	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		expect(pthread_create(&threads[i], NULL, take_turns, holders), 0);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		pthread_join(threads[i], NULL);
}

static void release_in_a_child(void *lease)
{
	expect(index_of(lease, 0), 0);
	expect(gpudibs_lease_wait(lease, 0), -ECHILD);
	gpudibs_lease_release(lease);
}

static void a_fork_cannot_release_a_lease(void)
{
	struct gpudibs_lease *lease = take_lease(1, NULL), *rival;

	finish_fork(start_fork(release_in_a_child, lease));
	expect(try_lease(1, NULL, 0, &rival), -ETIMEDOUT);
	expect(gpudibs_lease_check(lease), 0);
	gpudibs_lease_release(lease);
}

static void die_leaving_a_fork(void *ends)
{
	take_lease(1, NULL);
	if (fork() != 0)
		return;
	close(((int *)ends)[1]);
	(void)!read(((int *)ends)[0], &(char){ 0 }, 1);
}

static void a_fork_does_not_keep_a_dead_parents_lease(void)
{
	int ends[2];

	expect(pipe(ends), 0);
	finish_fork(start_fork(die_leaving_a_fork, ends));
	gpudibs_lease_release(take_lease(1, NULL));
	close(ends[1]);
}

static bool is_published(const struct gpudibs_lease *lease)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/claims/%s.json", getenv("GPUDIBS_DIR"),
		 gpudibs_lease_get_id(lease));
	return access(path, F_OK) == 0;
}

static void deleted_files_are_put_back_or_the_loss_is_told(void)
{
	struct gpudibs_lease *lease = take_lease(1, NULL);
	struct gpudibs_guard *guard;

	shell("mv $GPUDIBS_DIR $GPUDIBS_DIR.gone");
	await(is_published(lease));
	expect(gpudibs_lease_check(lease), 0);

	expect(gpudibs_guard_start_on_lease(lease, &guard), 0);
	shell("cd $GPUDIBS_DIR/gpus && for lock in *; do : >.new && mv -f .new $lock; done");
	expect(gpudibs_lease_check(lease), -ESTALE);
	expect(gpudibs_guard_stop(guard), GPUDIBS_VERDICT_UNVERIFIED);
	expect_text(gpudibs_guard_get_report(guard), "lease_lost");
	gpudibs_guard_free(guard);
	gpudibs_lease_release(lease);
}

static void a_cell_that_is_run_again_gets_the_same_gpu(void)
{
	struct gpudibs_lease *lease = take_lease(0, "1");

	expect(gpudibs_lease_export(lease), 0);
	start_runtime(0);
	gpudibs_lease_release(lease);
	unsetenv("CUDA_VISIBLE_DEVICES");
	unsetenv("HIP_VISIBLE_DEVICES");
	expect_state(1, "busy");

	for (unsigned int count = 0; count < 2; count++) {
		lease = take_lease(count, NULL);
		expect(index_of(lease, 0), 1);
		expect(gpudibs_lease_get_gpu(lease, 1), NULL);
		gpudibs_lease_release(lease);
	}
	expect(try_lease(2, NULL, -1, &lease), -EALREADY);
	expect_text(gpudibs_last_error(), "uses GPU 1,");
	expect(try_lease(0, "2", -1, &lease), -EALREADY);
}

static void a_started_runtime_cannot_be_masked(void)
{
	struct gpudibs_request *request;
	struct gpudibs_lease *lease;

	start_runtime(-1);
	expect(try_lease(1, NULL, -1, &lease), -EALREADY);
	expect_text(gpudibs_last_error(), "sees GPU 0-3");
	gpudibs_lease_release(take_lease(4, NULL));
	gpudibs_lease_release(take_lease(0, "2"));

	expect(gpudibs_request_new(&request), 0);
	expect(gpudibs_request_set_for_children(request, 1), 0);
	expect(gpudibs_lease_acquire(context, request, -1, &lease), 0);
	gpudibs_request_free(request);
	gpudibs_lease_release(lease);
}

const struct trial lease_trials[] = {
	TRIAL(a_lease_changes_the_environment_only_when_asked, "4xh100,4xmi210"),
	TRIAL(a_refusal_says_why, "2xh100"),
	TRIAL(a_limit_on_file_size_is_an_error_and_no_signal, "1xh100"),
	TRIAL(bad_requests_are_refused, "none"),
	TRIAL(a_wait_in_slices_keeps_its_place, "1xh100"),
	TRIAL(shares_are_packed_and_kept_to_their_budgets, "mixed"),
	TRIAL(threads_never_share_a_gpu, "2xh100"),
	TRIAL(a_fork_cannot_release_a_lease, "1xh100"),
	TRIAL(a_fork_does_not_keep_a_dead_parents_lease, "1xh100"),
	TRIAL(deleted_files_are_put_back_or_the_loss_is_told, "1xh100"),
	TRIAL(a_cell_that_is_run_again_gets_the_same_gpu, "4xh100,4xmi210,mixed"),
	TRIAL(a_started_runtime_cannot_be_masked, "4xh100,4xmi210"),
	{ 0 },
};
