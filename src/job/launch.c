#include "job/launch.h"

#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "job/say.h"
#include "proc/descriptors.h"
#include "proc/tracer.h"
#include "shm/private.h"

int launch_status_of(int code)
{
	if (error_is_shortage(-code))
		return EXIT_TROUBLE;
	return code == ENOENT || code == ENOTDIR ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

int launch_blame_fence(int r, struct error *error)
{
	struct error cause = *error;

	return r < 0 ? error_set(error, r, "--fence: %.1000s", cause.text) : r;
}

static bool needs_outfit(const struct run *run)
{
	return run->fence || run->policy->private_shm || run->policy->trace;
}

static void outfit(const struct run *run, int gate_fd)
{
	const struct policy *policy = run->policy;
	struct error *error = &run->record->outfit_error;
	int result = 0;

	if (run->fence)
		result = launch_blame_fence(fence_raise(run->fence, error), error);
	if (result == 0 && policy->private_shm)
		result = shm_make_private(policy->private_shm_bytes, error);
	if (policy->trace)
		tracer_invite();
	run->record->outfit_failed = result < 0;

	int r = descriptors_send(gate_fd, &result, sizeof(result));

	/* If nobody listens, the keeper has died, and the front takes over. */
	if (result < 0 || (r < 0 && r != -EPIPE))
		_exit(EXIT_TROUBLE);
}

static int await_outfit(const struct record *record, int gate_fd, struct error *error)
{
	int result;
	ssize_t size = TEMP_FAILURE_RETRY(recv(gate_fd, &result, sizeof(result), MSG_WAITALL));

	if (size < 0)
		return -errno;
	if (size != sizeof(result))
		return error_set(error, -ECHILD,
				 "cannot start the job: its process was killed, or ran short of "
				 "memory, before the command began; try again");
	if (result < 0)
		*error = record->outfit_error;
	return result;
}

static _Noreturn void become_job(const struct run *run, const struct gate *gate)
{
	char byte;

	/* Should our parent die this instant, the front still has to know of us. */
	run->record->job.pid = getpid();
	close(gate->latch_fd);
	if (needs_outfit(run))
		outfit(run, gate->job_fd);
	(void)TEMP_FAILURE_RETRY(read(gate->job_fd, &byte, 1));
	if (run->caller_ignores_children)
		sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_IGN }, NULL);
	sigprocmask(SIG_SETMASK, &run->caller_mask, NULL);
	execvp(run->command[0], run->command);
	run->record->exec_error = errno;
	_exit(launch_status_of(errno));
}

int launch_make_gate(struct gate *ret)
{
	int fds[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) < 0)
		return -errno;
	*ret = (struct gate){ fds[0], fds[1] };
	return 0;
}

void launch_leave_gate(struct gate *gate)
{
	close_fd(&gate->job_fd);
	close_fd(&gate->latch_fd);
}

int launch_start(const struct run *run, struct gate *gate, struct error *error)
{
	struct record *record = run->record;

	record->started_ns = clock_now_ns();
	record->started_wall_ns = clock_wall_ns();

	pid_t pid = fork();

	if (pid < 0)
		return -errno;
	if (pid == 0)
		become_job(run, gate);
	record->job = process_ref_of(pid);
	close_fd(&gate->job_fd);
	return needs_outfit(run) ? await_outfit(record, gate->latch_fd, error) : 0;
}

static void record_end(const struct run *run, int status)
{
	struct record *record = run->record;

	record->wait_status = status;
	record->status_known = true;
	record->ended_ns = clock_now_ns();
	/* A keeper would have called the job off: this is the front, in its place. */
	if (record->outfit_failed)
		say_in_passing(TONE_PLAIN, "%s", record->outfit_error.text);
	/* preflight_program() found the file itself. */
	if (record->exec_error)
		say_in_passing(TONE_PLAIN, "cannot run '%s': %s%s", run->command[0],
			       strerror(record->exec_error),
			       record->exec_error == ENOENT
				       ? "; check the interpreter on its #! line, and that its "
					 "lines do not end in CR LF"
				       : "");
}

/* A child that has ended is left a zombie, which still has a name. */
static bool peek(siginfo_t *ret)
{
	*ret = (siginfo_t){ 0 };
	return waitid(P_ALL, 0, ret, WEXITED | WSTOPPED | WCONTINUED | WNOHANG | WNOWAIT) == 0 &&
	       ret->si_pid;
}

static void collect(struct record *record, struct family *family, pid_t pid)
{
	bool of_the_job = family && (family->adopted || pid == record->job.pid) &&
			  !family_is_our_helper(family, process_ref_of(pid));
	struct rusage usage;
	int status = -1;

	if (wait4(pid, &status, WNOHANG, &usage) > 0 && of_the_job)
		bill_add_child(&record->bill, &usage);
	if (family && family->container)
		petition_reaped(&family->container->petition, pid, status);
	if (family)
		family_bury(family, pid);
}

bool launch_reap(const struct run *run, struct family *family, struct scout *scout,
		 int *stop_signal)
{
	bool stopped = false;

	for (siginfo_t info; peek(&info);) {
		pid_t pid = info.si_pid;
		bool ended = info.si_code >= CLD_EXITED && info.si_code <= CLD_DUMPED;

		if (ended && scout)
			scout_see_zombie(scout, pid, process_wait_status(&info));
		if (ended)
			collect(run->record, family, pid);
		else
			waitid(P_PID, (id_t)pid, &info, WSTOPPED | WCONTINUED | WNOHANG);
		if (info.si_pid != run->record->job.pid || run->record->ended_ns)
			continue;
		stopped = info.si_code == CLD_STOPPED;
		*stop_signal = stopped ? info.si_status : 0;
		if (ended)
			record_end(run, process_wait_status(&info));
	}
	return stopped;
}
