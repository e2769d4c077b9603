/*
 * fault-injector ALLOCATOR PLAN gpudibs ARGUMENT...
 *
 * Fails calls of gpudibs and of its forks, up to their exec. PLAN is one of
 *   list                            say every call, and fail none
 *   once:CALL:DEPTH:TURN:ERRNO      fail one
 *   onward:CALL:DEPTH:TURN:ERRNO    and then all that can give that error, in every process
 *
 * A call's place is told by the DEPTH of the stack, and TURN counts the calls that were made there.
 * Unlike a number in the whole sequence, those do not depend on how processes are scheduled.
 *
 * With --trace, it lets go of each process that invites the tracer, as there is room for only one.
 *
 * It reports on standard output, in lines that start with "@", and ends when all processes have.
 */
#include <err.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "base/scoped.h"
#include "calls.h"
#include "marker.h"

#define PRODUCT "gpudibs"
#define FILTER_MAX 256
#define SYSCALL_STOP (SIGTRAP | 0x80)

struct injector {
	bool lists, persists, struck;
	const char *name;
	long depth, turns_left;
	int code;
	/* No filter: it would stay with a process that is let go of, and fail its calls. */
	bool stops_at_all;

	pid_t front;
	uint64_t stack_base; /* Zero while the program is being loaded. */
};

static long next_number(char **plan)
{
	return strtol(strsep(plan, ":") ?: "", NULL, 10);
}

static struct injector parse_plan(char *plan)
{
	const char *mode = strsep(&plan, ":");
	struct injector injector = { .lists = !plan, .persists = strcmp(mode, "onward") == 0 };

	injector.name = strsep(&plan, ":") ?: "";
	injector.depth = next_number(&plan);
	injector.turns_left = next_number(&plan);
	injector.code = (int)next_number(&plan);
	return injector;
}

static bool is_of_interest(const struct injector *injector, const struct call *call)
{
	return call->number == SYS_ppoll || strcmp(call->name, injector->name) == 0 ||
	       (injector->persists && call_lists(call, injector->code));
}

/* A stop costs more than most calls, so the kernel picks those that matter. */
static void install_filter(const struct injector *injector)
{
	const struct sock_filter trace = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRACE);
	const struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
	struct sock_filter code[FILTER_MAX] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, MARKER_LOADED, 0, 1),
		trace,
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
	};
	struct sock_fprog program = { 4, code };

	for (const struct call *call = calls; call->name; call++) {
		if (!is_of_interest(injector, call))
			continue;
		code[program.len++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K,
								   (uint32_t)call->number, 0, 1);
		code[program.len++] = trace;
	}
	code[program.len++] = injector->lists ? trace : allow;
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) < 0)
		err(1, "seccomp");
}

static pid_t start(const struct injector *injector, const char *allocator, char **command)
{
	const long options = PTRACE_O_TRACESECCOMP | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
			     PTRACE_O_TRACECLONE | PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL;
	int gate[2];
	pid_t pid = pipe(gate) < 0 ? -1 : fork();

	if (pid == 0) {
		close(gate[1]);
		(void)!read(gate[0], &(char){ 0 }, 1);
		close(gate[0]);
		setenv("LD_PRELOAD", allocator, 1);
		if (!injector->stops_at_all)
			install_filter(injector);
		execvp(*command, command);
		err(1, "%s", *command);
	}
	if (pid < 0 || ptrace(PTRACE_SEIZE, pid, NULL, options) < 0)
		err(1, "cannot trace %s", *command);
	/* It has to stop once to be told to stop at calls. */
	if (injector->stops_at_all)
		ptrace(PTRACE_INTERRUPT, pid, NULL, NULL);
	close(gate[0]);
	close(gate[1]);
	return pid;
}

static long depth_of(const struct injector *injector, const struct tracee *tracee)
{
	return (long)(injector->stack_base - tracee->stack);
}

static void list(const struct injector *injector, const struct call *call,
		 const struct tracee *tracee)
{
	bool ours = !tracee_is_in_driver(tracee);

	if (!call) {
		if (ours)
			printf("@unknown %ld\n", tracee->number);
		return;
	}
	printf("@call %s %ld", call->name, depth_of(injector, tracee));
	for (size_t i = 0; ours && i < CALL_ERRORS_MAX && call->errors[i]; i++)
		if (call_can_fail(call, tracee, call->errors[i]))
			printf(" %d", call->errors[i]);
	printf("\n");
}

static bool is_due(struct injector *injector, const struct call *call, const struct tracee *tracee)
{
	if (injector->struck)
		return injector->persists;
	return strcmp(call->name, injector->name) == 0 &&
	       depth_of(injector, tracee) == injector->depth && injector->turns_left-- <= 0;
}

static void strike(struct injector *injector, const struct call *call, const struct tracee *tracee)
{
	char subject[SUBJECT_MAX];

	tracee_fail(tracee, injector->code);
	if (injector->struck)
		return;
	injector->struck = true;
	call_describe(call, tracee, subject);
	printf("@struck %s\n", subject);
}

static void see_call(struct injector *injector, pid_t pid)
{
	struct tracee tracee;

	if (!tracee_read(pid, &tracee) || !tracee_runs(pid, PRODUCT))
		return;
	if (!injector->stack_base) {
		if (tracee.number == SYS_marker && tracee.arguments[0] == MARKER_LOADED)
			injector->stack_base = tracee.stack;
		return;
	}

	const struct call *call = call_of(&tracee);

	if (injector->lists)
		list(injector, call, &tracee);
	else if (is_due(injector, call, &tracee) && call_can_fail(call, &tracee, injector->code) &&
		 !tracee_is_in_driver(&tracee))
		strike(injector, call, &tracee);
	if (tracee.number == SYS_ppoll && pid == injector->front)
		printf("@sleeps\n");
}

static bool invites_tracer(const struct tracee *tracee)
{
	return tracee->number == SYS_prctl && tracee->arguments[0] == PR_SET_PTRACER;
}

/* Does the filter's work. */
static void see_any_call(struct injector *injector, pid_t pid)
{
	struct tracee tracee;

	if (!tracee_read(pid, &tracee) || !tracee.entering)
		return;

	const struct call *call = call_of(&tracee);

	if (invites_tracer(&tracee))
		ptrace(PTRACE_DETACH, pid, NULL, NULL);
	else if (injector->lists || !injector->stack_base ||
		 (call && is_of_interest(injector, call)))
		see_call(injector, pid);
}

static void see_stop(struct injector *injector, pid_t pid, int event, int signal)
{
	bool fatal = signal == SIGSEGV || signal == SIGBUS || signal == SIGABRT ||
		     signal == SIGILL || signal == SIGFPE;

	if (event == PTRACE_EVENT_SECCOMP)
		see_call(injector, pid);
	if (signal == SYSCALL_STOP)
		see_any_call(injector, pid);
	if (fatal && tracee_runs(pid, PRODUCT))
		printf("@crashed %s\n", strsignal(signal));
	if (event == PTRACE_EVENT_STOP && signal != SIGTRAP)
		ptrace(PTRACE_LISTEN, pid, NULL, NULL);
	else
		ptrace(injector->stops_at_all ? PTRACE_SYSCALL : PTRACE_CONT, pid, NULL,
		       event || signal == SYSCALL_STOP ? 0L : signal);
}

/* The two sides of a stop take turns, and to wake another CPU for each costs more than the call. */
static void stay_on_this_cpu(void)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET((size_t)sched_getcpu(), &cpus);
	sched_setaffinity(0, sizeof(cpus), &cpus);
}

int main(int argc, char **argv)
{
	if (argc < 4)
		errx(2, "usage: fault-injector ALLOCATOR PLAN COMMAND...");

	struct injector injector = parse_plan(argv[2]);
	int status;

	for (int i = 3; i < argc; i++)
		injector.stops_at_all |= strcmp(argv[i], "--trace") == 0;
	setlinebuf(stdout);
	stay_on_this_cpu();
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	injector.front = start(&injector, argv[1], argv + 3);
	for (pid_t pid; (pid = waitpid(-1, &status, __WALL)) > 0;) {
		if (WIFSTOPPED(status))
			see_stop(&injector, pid, status >> 16, WSTOPSIG(status));
		else if (pid == injector.front)
			printf("@ended %d\n",
			       WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status));
	}
	return 0;
}
