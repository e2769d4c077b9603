/* What the header promises while nobody dies. */
#include <string.h>

#include "base/file.h"
#include "trial.h"

static void bad_arguments_are_errors(void)
{
	struct gpudibs_mutex *mutex = NULL;
	char name[202] = "";

	expect(gpudibs_mutex_open(NULL, 0, &mutex), -EINVAL);
	expect(gpudibs_mutex_open("m", 0, NULL), -EINVAL);
	expect(gpudibs_mutex_open("m", 1U << 2, &mutex), -EINVAL);
	expect(gpudibs_mutex_open("m", ~0U, &mutex), -EINVAL);
	expect(gpudibs_mutex_open("", 0, &mutex), -EINVAL);
	expect(gpudibs_mutex_open("../m", 0, &mutex), -EINVAL);
	expect(gpudibs_mutex_open(memset(name, 'n', 201), 0, &mutex), -ENAMETOOLONG);
	expect(mutex == NULL, true);
	expect(gpudibs_mutex_lock(NULL, 0), -EINVAL);
	expect(gpudibs_mutex_unlock(NULL), -EINVAL);
	expect(gpudibs_mutex_wait(NULL, 0), -EINVAL);
	expect(gpudibs_mutex_abandon(NULL), -EINVAL);
	gpudibs_mutex_withdraw(NULL);
	gpudibs_mutex_close(NULL);

	for (const char **odd = (const char *[]){ name + 1, "..", "a b\n\xff", NULL }; *odd;
	     odd++) {
		expect(gpudibs_mutex_open(*odd, 0, &mutex), 0);
		expect(gpudibs_mutex_lock(mutex, INT64_MAX), 0);
		expect(gpudibs_mutex_unlock(mutex), 0);
		gpudibs_mutex_close(mutex);
	}
}

static void *be_refused(void *mutex)
{
	int64_t start_ns = clock_now_ns();

	expect(gpudibs_mutex_unlock(mutex), -EPERM);
	expect(gpudibs_mutex_lock(mutex, 0), -ETIMEDOUT);
	expect(gpudibs_mutex_lock(mutex, 20 * MSEC), -ETIMEDOUT);
	expect(clock_now_ns() - start_ns >= 20 * MSEC, true);
	expect(gpudibs_mutex_unlock(mutex), -EPERM);
	return NULL;
}

static void *be_refused_and_close(void *mutex)
{
	be_refused(mutex);
	gpudibs_mutex_close(mutex);
	return NULL;
}

static void *only_close(void *mutex)
{
	gpudibs_mutex_close(mutex);
	return NULL;
}

static void only_the_locking_thread_holds_it(void)
{
	struct gpudibs_mutex *mutex = open_mutex();

	expect(gpudibs_mutex_unlock(mutex), -EPERM);
	expect(gpudibs_mutex_lock(mutex, 0), 0);
	expect(gpudibs_mutex_lock(mutex, -1), -EDEADLK);
	finish_process(start_process(only_close, mutex));
	finish_process(start_process(be_refused_and_close, mutex));
	finish_thread(start_thread(be_refused, mutex));
	expect(gpudibs_mutex_unlock(mutex), 0);
	expect(gpudibs_mutex_unlock(mutex), -EPERM);
	expect(gpudibs_mutex_lock(mutex, 0), 0);
}

static void two_handles_are_one_mutex(void)
{
	struct gpudibs_mutex *first = open_mutex(), *second = open_mutex();

	expect(gpudibs_mutex_lock(first, -1), 0);
	expect(gpudibs_mutex_lock(second, -1), -EDEADLK);
	finish_thread(start_thread(be_refused, second));
	expect(gpudibs_mutex_unlock(second), 0);
	expect(gpudibs_mutex_lock(second, 0), 0);
	gpudibs_mutex_close(first);
	finish_thread(start_thread(be_refused, second));
	expect(gpudibs_mutex_unlock(second), 0);
	gpudibs_mutex_close(second);
}

static void *use_and_linger(void *mutex)
{
	pass_through(mutex);
	stage->ready++;
	await(stage->go);
	return NULL;
}

static unsigned int count_descriptors(void)
{
	scoped_dir DIR *dir = opendir("/proc/self/fd");
	unsigned int count = 0;

	while (file_next(dir))
		count++;
	return count;
}

static void threads_may_outlive_the_handle(void)
{
	unsigned int descriptors = count_descriptors();
	struct gpudibs_mutex *mutex = open_mutex();
	pthread_t threads[8];

	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		threads[i] = start_thread(use_and_linger, mutex);
	await(stage->ready == ARRAY_SIZE(threads));
	stage->go = true;
	gpudibs_mutex_close(mutex);
	expect(access(mutex_path(), F_OK), -1);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		finish_thread(threads[i]);
	expect(count_descriptors(), descriptors);
}

static void ignore(int signal)
{
	(void)signal;
}

static void neither_signals_nor_cancellation_end_a_wait(void)
{
	struct gpudibs_mutex *mutex = open_mutex();

	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = ignore }, NULL);
	expect(gpudibs_mutex_lock(mutex, 0), 0);

	pthread_t thread = start_thread(pass_through, mutex);

	await(count_waiters() == 1);
	pthread_cancel(thread);
	for (int i = 0; i < 20; i++, usleep(500))
		pthread_kill(thread, SIGUSR1);
	expect(gpudibs_mutex_unlock(mutex), 0);
	finish_thread(thread);
	expect(stage->guarded, 1);
}

static void *sign_in(void *mutex)
{
	unsigned int number = ++stage->ready;

	expect(gpudibs_mutex_lock(mutex, PATIENCE_NS), 0);
	stage->guarded = 10 * stage->guarded + number;
	expect(gpudibs_mutex_unlock(mutex), 0);
	return NULL;
}

/* The last is the holder, which comes straight back. */
static uint64_t order_of_service(struct gpudibs_mutex *mutex)
{
	pthread_t threads[6];

	stage->ready = 0;
	stage->guarded = 0;
	expect(gpudibs_mutex_lock(mutex, 0), 0);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++) {
		threads[i] = start_thread(sign_in, mutex);
		await(count_waiters() > i);
	}
	expect(gpudibs_mutex_unlock(mutex), 0);
	if (stage->flags & GPUDIBS_MUTEX_FIFO)
		sign_in(mutex);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		finish_thread(threads[i]);
	return stage->guarded;
}

static void waiters_are_served_in_order(void)
{
	struct gpudibs_mutex *mutex = open_mutex();
	uint64_t wanted = stage->flags & GPUDIBS_MUTEX_FIFO ? 1234567 : 123456;

	/* A machine that stalls for half a second makes a waiter look stopped. */
	for (int tries = 1; order_of_service(mutex) != wanted; tries++)
		expect(tries < 3, true);
}

static void a_greedy_holder_starves_nobody(void)
{
	struct gpudibs_mutex *mutex = open_mutex();

	expect(gpudibs_mutex_lock(mutex, 0), 0);

	pid_t waiter = start_waiter(mutex);

	/* Once the waiter has shut the gate, not even one more turn is ours. */
	scoped_file FILE *file = fopen(mutex_path(), "re");
	uint64_t gate = 0;

	await(pread(fileno(file), &gate, sizeof(gate), offsetof(struct mutex_shared, gate)) &&
	      gate);
	for (int turns = 0; !stage->guarded; turns++) {
		expect(turns < 3, true);
		expect(gpudibs_mutex_unlock(mutex), 0);
		expect(gpudibs_mutex_lock(mutex, PATIENCE_NS), 0);
		if (!stage->guarded)
			usleep(500000); /* It was passed over, so the machine is stalling. */
	}
	finish_process(waiter);
}

static void expect_failure(int got, int wanted, const char *words)
{
	expect(got, wanted);
	expect(strstr(gpudibs_last_error(), words) != NULL, true);
}

static void failures_are_put_into_words(void)
{
	struct gpudibs_mutex *mutex = NULL;

	expect_failure(gpudibs_mutex_open("a/b", 0, &mutex), -EINVAL, "or hold a /");
	expect_failure(gpudibs_mutex_lock(NULL, 0), -EINVAL, "null pointer");
	expect(gpudibs_mutex_open("a.b", 0, &mutex), 0);
	expect_failure(gpudibs_mutex_unlock(mutex), -EPERM, "does not hold the mutex 'a.b'");
	expect(gpudibs_mutex_wait(mutex, 0), 0);
	expect_failure(gpudibs_mutex_wait(mutex, 0), -EDEADLK, "holds the mutex 'a.b' already");
	expect(gpudibs_mutex_unlock(mutex), 0);
	start_holder(mutex);
	expect_failure(gpudibs_mutex_lock(mutex, 0), -ETIMEDOUT, "the mutex 'a.b' is not free");
}

static void *sign_in_by_slices(void *mutex)
{
	unsigned int number = ++stage->ready;
	int r;

	while ((r = gpudibs_mutex_wait(mutex, number * MSEC)) == -ETIMEDOUT)
		stage->entries++;
	expect(r, 0);
	stage->guarded = 10 * stage->guarded + number;
	expect(gpudibs_mutex_unlock(mutex), 0);
	return NULL;
}

/* The first has the shortest slices, and would be the first to lose its place. */
static void slices_keep_the_place_in_line(void)
{
	struct gpudibs_mutex *mutex = open_mutex();
	pthread_t threads[4];

	for (int tries = 1; stage->guarded != 1234; tries++) {
		expect(tries <= 3, true);
		stage->ready = 0;
		stage->guarded = 0;
		expect(gpudibs_mutex_lock(mutex, 0), 0);
		for (size_t i = 0; i < ARRAY_SIZE(threads); i++) {
			threads[i] = start_thread(i == 3 ? sign_in : sign_in_by_slices, mutex);
			await(count_waiters() > i);
		}
		stage->entries = 0;
		await(stage->entries > 10);
		expect(gpudibs_mutex_unlock(mutex), 0);
		for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
			finish_thread(threads[i]);
	}
}

static void a_kept_place_ends_with_a_withdrawal_or_a_lock(void)
{
	struct gpudibs_mutex *mutex = open_mutex();
	pid_t holder = start_holder(mutex);

	gpudibs_mutex_withdraw(mutex);
	expect(gpudibs_mutex_wait(mutex, 0), -ETIMEDOUT);
	expect(gpudibs_mutex_wait(mutex, 0), -ETIMEDOUT);
	expect(count_waiters(), 1);
	gpudibs_mutex_withdraw(mutex);
	expect(count_waiters(), 0);

	expect(gpudibs_mutex_wait(mutex, 0), -ETIMEDOUT);
	expect(gpudibs_mutex_lock(mutex, 0), -ETIMEDOUT);
	expect(count_waiters(), 0);

	expect(gpudibs_mutex_wait(mutex, 0), -ETIMEDOUT);
	kill_process(holder);
	expect(gpudibs_mutex_lock(mutex, PATIENCE_NS), GPUDIBS_OWNER_DIED);
	expect(count_waiters(), 0);
	gpudibs_mutex_withdraw(mutex);
	expect(gpudibs_mutex_unlock(mutex), 0);
}

static void to_abandon_it_is_a_death(void)
{
	struct gpudibs_mutex *mutex = open_mutex();

	expect(gpudibs_mutex_abandon(mutex), -EPERM);
	expect(gpudibs_mutex_lock(mutex, 0), 0);

	pid_t waiter = start_waiter(mutex);

	expect(gpudibs_mutex_abandon(open_mutex()), 0);
	finish_process(waiter);
	expect(stage->deaths_told, 1);
	expect(gpudibs_mutex_lock(mutex, 0), 0);
	expect(gpudibs_mutex_abandon(mutex), 0);
	expect(gpudibs_mutex_lock(mutex, 0), GPUDIBS_OWNER_DIED);
}

const struct trial contract_trials[] = {
	TRIAL(bad_arguments_are_errors),
	TRIAL(only_the_locking_thread_holds_it),
	TRIAL(two_handles_are_one_mutex),
	TRIAL(threads_may_outlive_the_handle),
	TRIAL(neither_signals_nor_cancellation_end_a_wait),
	TRIAL(waiters_are_served_in_order),
	TRIAL(a_greedy_holder_starves_nobody),
	TRIAL(failures_are_put_into_words),
	TRIAL(slices_keep_the_place_in_line),
	TRIAL(a_kept_place_ends_with_a_withdrawal_or_a_lock),
	TRIAL(to_abandon_it_is_a_death),
	{ 0 },
};
