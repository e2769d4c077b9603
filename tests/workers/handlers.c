/* What a worker does at a signal. */
#include <setjmp.h>

#include "trial.h"

#define THREADS 4

static unsigned int flags;
static struct sigaction prior, displaced;
static int prior_signal;
static char *volatile guarded_page;
static jmp_buf safety;

static void prepare(void)
{
	if (prior_signal)
		expect(sigaction(prior_signal, &prior, NULL), 0);
	expect(gpudibs_worker_install_handlers(flags), 0);
	create_segment(100);
	map_sparse("plain", 100);
	expect(gpudibs_worker_register_segment("/plain"), 0);
	expect(count_segments(), 2);
}

static void prepare_and_linger(void)
{
	prepare();
	linger();
}

static void prepare_and_segfault(void)
{
	prepare();
	segfault();
}

static void expect_tidy_end(pid_t pid, int status)
{
	expect(reap(pid), status);
	expect(count_segments(), 0);
}

static void terminate(void)
{
	kill(stage->pid, SIGTERM);
}

/* As somebody other than the parent. */
static void terminate_from_aside(pid_t pid)
{
	stage->pid = pid;
	expect(reap(start(terminate)), 0);
}

static void prepare_and_overfill(void)
{
	prepare();
	memset(map_sparse("plain", 2 * SHM_BYTES), 1, 2 * SHM_BYTES);
}

static void each_signal_unlinks_and_kills(void)
{
	expect_tidy_end(start(prepare_and_segfault), SIGSEGV);
	expect_tidy_end(start(prepare_and_overfill), SIGBUS);

	pid_t pid = start_ready(prepare_and_linger);

	terminate_from_aside(pid);
	expect_tidy_end(pid, SIGTERM);

	/* One that is sent does not recur by itself. */
	pid = start_ready(prepare_and_linger);
	kill(pid, SIGSEGV);
	expect_tidy_end(pid, SIGSEGV);
}

static void count_call(int signal)
{
	stage->calls++;
	stage->value = signal;
}

static void count_call_with_info(int signal, siginfo_t *info, void *context)
{
	count_call(context && info->si_code == SEGV_ACCERR ? signal : 0);
}

/* As Python's faulthandler does. */
static void report_and_raise(int signal)
{
	count_call(signal);
	sigaction(signal, &displaced, NULL);
	raise(signal);
}

static void report_and_exit(int signal)
{
	count_call(signal);
	_exit(42);
}

static void expect_one_call(struct sigaction action, int status)
{
	prior_signal = SIGSEGV;
	prior = action;
	stage->calls = 0;
	expect_tidy_end(start(prepare_and_segfault), status);
	expect(stage->calls, 1);
	expect(stage->value, SIGSEGV);
}

#define FAULTHANDLER ((struct sigaction){ .sa_handler = report_and_raise, .sa_flags = SA_NODEFER })

static void earlier_handlers_are_called_once(void)
{
	expect_one_call((struct sigaction){ .sa_handler = count_call }, SIGSEGV);
	expect_one_call(
		(struct sigaction){ .sa_sigaction = count_call_with_info, .sa_flags = SA_SIGINFO },
		SIGSEGV);
	expect_one_call(FAULTHANDLER, SIGSEGV);
	expect_one_call((struct sigaction){ .sa_handler = report_and_exit }, EXITED(42));
}

static void term_from_the_parent_is_a_quiet_exit(void)
{
	prior_signal = SIGTERM;
	prior.sa_handler = count_call;

	pid_t pid = start_ready(prepare_and_linger);

	kill(pid, SIGTERM);
	expect_tidy_end(pid, 0);
	expect(stage->calls, 0);

	pid = start_ready(prepare_and_linger);
	terminate_from_aside(pid);
	expect_tidy_end(pid, SIGTERM);
	expect(stage->calls, 1);
}

static void take_term_from_self(void)
{
	prepare();
	raise(SIGTERM);
	expect(count_segments(), 2);
	linger();
}

static void an_ignored_term_counts_only_from_the_parent(void)
{
	prior_signal = SIGTERM;
	prior.sa_handler = SIG_IGN;

	pid_t pid = start_ready(take_term_from_self);

	kill(pid, SIGTERM);
	expect_tidy_end(pid, 0);
}

static void heed_the_grandparent(void)
{
	expect(gpudibs_worker_set_parent(stage->value), 0);
	stage->pid = getpid();
	prepare_and_linger();
}

static void serve_forks(void)
{
	expect(reap(start(heed_the_grandparent)), 0);
}

static void a_named_parent_ends_it_quietly_too(void)
{
	stage->value = getpid();

	pid_t server = start_ready(serve_forks);

	terminate();
	expect_tidy_end(server, 0);
}

static int descend(int depth)
{
	volatile char frame[512] = { (char)depth };

	return depth < 0 ? 0 : descend(depth + 1) + frame[0];
}

static void *overflow(void *unused)
{
	prepare();
	descend(0);
	return unused;
}

static void overflow_here(void)
{
	sigaltstack(&(stack_t){ .ss_flags = SS_DISABLE }, NULL);
	overflow(NULL);
}

static void overflow_in_a_thread(void)
{
	finish_thread(start_thread(overflow, NULL));
}

static void they_work_after_a_stack_overflow(void)
{
	prior_signal = SIGSEGV;
	prior.sa_handler = count_call;
	expect_tidy_end(start(overflow_here), SIGSEGV);
	expect_tidy_end(start(overflow_in_a_thread), SIGSEGV);
	expect(stage->calls, 2);
}

static void chain_to_displaced(int signal, siginfo_t *info, void *context)
{
	count_call(signal);
	displaced.sa_sigaction(signal, info, context);
}

static void install_twice(void)
{
	prepare();
	expect(gpudibs_worker_install_handlers(0), 0);
	segfault();
}

static void install_around_another(void)
{
	struct sigaction between = { .sa_sigaction = chain_to_displaced, .sa_flags = SA_SIGINFO };

	expect(gpudibs_worker_install_handlers(0), 0);
	sigaction(SIGSEGV, &between, &displaced);
	prepare_and_segfault();
}

static void install_before_faulthandler(void)
{
	prepare();
	sigaction(SIGSEGV, &FAULTHANDLER, &displaced);
	segfault();
}

static void installing_again_is_harmless(void)
{
	expect_tidy_end(start(install_around_another), SIGSEGV);
	expect(stage->calls, 1);
	expect_tidy_end(start(install_before_faulthandler), SIGSEGV);
	expect(stage->calls, 2);
	prior_signal = SIGSEGV;
	prior.sa_handler = count_call;
	expect_tidy_end(start(install_twice), SIGSEGV);
	expect(stage->calls, 3);
}

/* As a collector's write barrier does. */
static void unguard(int signal, siginfo_t *info, void *context)
{
	(void)context;
	stage->calls++;
	if (info->si_addr == guarded_page)
		mprotect(guarded_page, 1, PROT_READ | PROT_WRITE);
	else
		sigaction(signal, &(struct sigaction){ .sa_handler = SIG_DFL }, NULL);
}

static void jump_out(int signal, siginfo_t *info, void *context)
{
	if (info->si_addr != guarded_page) {
		unguard(signal, info, context);
		return;
	}
	stage->calls++;
	_longjmp(safety, 1);
}

static void fault_and_recover(void)
{
	prepare();
	for (volatile int i = 0; i < 3; i++) {
		guarded_page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		if (!_setjmp(safety))
			*(volatile char *)guarded_page = 1;
	}
	expect(count_segments(), 2);
	segfault();
}

static void an_earlier_handler_may_recover_if_asked(void)
{
	flags = GPUDIBS_WORKER_RESUME_FAULTS;
	prior_signal = SIGSEGV;
	prior = (struct sigaction){ .sa_sigaction = unguard, .sa_flags = SA_SIGINFO };
	expect_tidy_end(start(fault_and_recover), SIGSEGV);
	expect(stage->calls, 4);
	prior = (struct sigaction){ .sa_sigaction = jump_out, .sa_flags = SA_SIGINFO | SA_NODEFER };
	expect_tidy_end(start(fault_and_recover), SIGSEGV);
	expect(stage->calls, 8);

	expect_one_call(FAULTHANDLER, SIGSEGV);
	expect_one_call(
		(struct sigaction){ .sa_handler = count_call, .sa_flags = (int)SA_RESETHAND },
		SIGSEGV);
}

static void fork_a_crasher(void)
{
	prepare();
	if (fork() == 0)
		segfault();
	wait(&stage->value);
	expect(WTERMSIG(stage->value), SIGSEGV);
	expect(count_segments(), 2);
	segfault();
}

static void a_child_of_fork_unlinks_nothing_of_its_parents(void)
{
	expect_tidy_end(start(fork_a_crasher), SIGSEGV);
}

static void give_away_and_crash(void)
{
	prepare();
	expect(gpudibs_worker_register_segment("plain"), 0);
	expect(gpudibs_worker_unregister_segment("plain"), 0);
	expect(gpudibs_worker_unregister_segment("plain"), -ENOENT);
	expect(gpudibs_shm_hand_over(create_segment(100), getppid()), 0);
	segfault();
}

static void what_was_given_away_stays(void)
{
	expect(reap(start(give_away_and_crash)), SIGSEGV);
	expect(count_segments(), 2);
	expect(exists("plain") && exists(stage->name), true);
}

static void register_a_thousand(void)
{
	char name[16];

	expect(gpudibs_worker_install_handlers(0), 0);
	for (int i = 0; i < 1000; i++) {
		text_format(name, "%d", i);
		map_sparse(name, 1);
		expect(gpudibs_worker_register_segment(name), 0);
	}
	segfault();
}

static void a_thousand_are_unlinked(void)
{
	expect_tidy_end(start(register_a_thousand), SIGSEGV);
}

static void *churn(void *unused)
{
	/* It fails if the handler unlinks the one that it is making. */
	for (struct gpudibs_shm *shm = NULL;; stage->calls++)
		if (gpudibs_shm_create(100, 0, &shm) == 0)
			gpudibs_shm_close(shm);
	return unused;
}

static void churn_in_threads(void)
{
	expect(gpudibs_worker_install_handlers(0), 0);
	for (int i = 1; i < THREADS; i++)
		start_thread(churn, NULL);
	churn(NULL);
}

/* A thread may go on making one, which is then reclaimed as after a SIGKILL. */
static void a_signal_may_come_amid_busy_threads(void)
{
	for (int round = 1; round <= 20; round++) {
		stage->calls = 0;

		pid_t pid = start(churn_in_threads);

		await(stage->calls > round);
		kill(pid, SIGTERM);
		expect(reap(pid), 0);
		expect(gpudibs_shm_reclaim() >= 0, true);
		expect(count_segments(), 0);
	}
}

#ifdef __SANITIZE_ADDRESS__
int install_allocator_hooks(void (*allocated)(void *, size_t), void (*freed)(void *)) __asm__(
	"__sanitizer_install_malloc_and_free_hooks");

static void count_free(void *memory)
{
	(void)memory;
	stage->calls++;
}

static void count_allocation(void *memory, size_t size)
{
	(void)size;
	count_free(memory);
}

static void prepare_and_count(void)
{
	prepare();
	expect(install_allocator_hooks(count_allocation, count_free) > 0, true);

	void *volatile proof = malloc(1);

	free(proof);
	expect(atomic_exchange(&stage->calls, 0), 2);
	linger();
}

/* The signal may have interrupted the allocator, which then waits for itself. */
static void they_never_call_the_allocator(void)
{
	const int signals[] = { SIGTERM, SIGSEGV, SIGBUS };

	for (size_t i = 0; i < ARRAY_SIZE(signals); i++) {
		pid_t pid = start_ready(prepare_and_count);

		kill(pid, signals[i]);
		expect_tidy_end(pid, signals[i] == SIGTERM ? 0 : signals[i]);
		expect(stage->calls, 0);
	}

	pid_t pid = start_ready(prepare_and_count);

	terminate_from_aside(pid);
	expect_tidy_end(pid, SIGTERM);
	expect(stage->calls, 0);

	/* The first process of a PID namespace leaves by another way. */
	pid = start_container(prepare_and_count);
	kill(stage->pid, SIGTERM);
	expect_tidy_end(pid, EXITED(1));
	expect(stage->calls, 0);
}
#endif

static void bad_input_installs_and_registers_nothing(void)
{
	const char *names[] = { NULL, "", "/", "a/b", "//a", "..", "/dev/shm/a" };
	struct sigaction present;
	char longest[300] = "";

	expect(gpudibs_worker_install_handlers(2), -EINVAL);
	expect(gpudibs_worker_set_parent(-1), -EINVAL);
	sigaction(SIGTERM, NULL, &present);
	expect(present.sa_handler, SIG_DFL);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		expect(gpudibs_worker_register_segment(names[i]), -EINVAL);
		expect(gpudibs_worker_unregister_segment(names[i]), -EINVAL);
	}
	expect(gpudibs_worker_unregister_segment("a"), -ENOENT);
	expect(gpudibs_worker_register_segment(memset(longest, 'a', 255)), 0);
	expect(gpudibs_worker_unregister_segment(longest), 0);
	expect(gpudibs_worker_register_segment(memset(longest, 'a', 256)), -ENAMETOOLONG);
}

const struct trial handler_trials[] = {
	TRIAL(each_signal_unlinks_and_kills),
	TRIAL(earlier_handlers_are_called_once),
	TRIAL(term_from_the_parent_is_a_quiet_exit),
	TRIAL(an_ignored_term_counts_only_from_the_parent),
	TRIAL(a_named_parent_ends_it_quietly_too),
	TRIAL(they_work_after_a_stack_overflow),
	TRIAL(installing_again_is_harmless),
	TRIAL(an_earlier_handler_may_recover_if_asked),
	TRIAL(a_child_of_fork_unlinks_nothing_of_its_parents),
	TRIAL(what_was_given_away_stays),
	TRIAL(a_thousand_are_unlinked),
	TRIAL(a_signal_may_come_amid_busy_threads),
#ifdef __SANITIZE_ADDRESS__
	TRIAL(they_never_call_the_allocator),
#endif
	TRIAL(bad_input_installs_and_registers_nothing),
	{ 0 },
};
