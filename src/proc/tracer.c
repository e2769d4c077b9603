#include "proc/tracer.h"

#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/scoped.h"
#include "base/text.h"
#include "proc/descriptors.h"
#include "proc/mappings.h"
#include "proc/process.h"

#define OPTIONS (PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE)
#define FAULTS_MAX 64

/* A handler may run, and even raise the signal again, between the fault and the death. */
struct tracer {
	int fd;
	struct {
		pid_t pid;
		struct fault fault;
	} faults[FAULTS_MAX];
};

/* glibc's wrapper takes its numbers as pointers. */
static long request(int what, pid_t tid, long data)
{
	return syscall(SYS_ptrace, what, tid, 0L, data);
}

static bool leads_a_process(pid_t tid)
{
	return syscall(SYS_tgkill, tid, tid, 0) == 0 || errno == EPERM;
}

static void tell(const struct tracer *tracer, struct notice notice)
{
	struct process process;

	notice.at_ns = clock_now_ns();
	if (process_read(notice.pid, &process) == 0)
		text_set(notice.name, process.name);
	if (TEMP_FAILURE_RETRY(write(tracer->fd, &notice, sizeof(notice))) < 0)
		_exit(0);
}

static bool name_mapping(const struct mapping *mapping, void *data)
{
	struct fault *fault = data;

	if (fault->address >= mapping->start && fault->address < mapping->end)
		text_set(fault->path, mapping->path);
	return fault->address >= mapping->end;
}

/* The process still holds its pages, so the room that it lacked has not come back yet. */
static void examine_bus_error(pid_t tid, struct fault *fault)
{
	char path[sizeof(fault->path) + 32];
	struct statfs space;

	mappings_walk(tid, name_mapping, fault);
	text_format(path, "/proc/%d/root%s", tid, fault->path);
	fault->full = *fault->path == '/' && statfs(dirname(path), &space) == 0 &&
		      space.f_bavail < space.f_blocks / 16 &&
		      space.f_bavail * (uint64_t)space.f_bsize < MIB;
}

static void note_fault(struct tracer *tracer, pid_t tid, int signal)
{
	siginfo_t info;

	if ((signal != SIGSEGV && signal != SIGBUS && signal != SIGILL && signal != SIGFPE) ||
	    request(PTRACE_GETSIGINFO, tid, (long)&info) < 0 || info.si_code <= 0)
		return;

	pid_t pid = process_of_thread(tid);
	struct fault fault = { .signal = signal, .address = (uintptr_t)info.si_addr };

	if (signal == SIGBUS)
		examine_bus_error(tid, &fault);
	tracer->faults[pid % FAULTS_MAX].pid = pid;
	tracer->faults[pid % FAULTS_MAX].fault = fault;
}

static void see_end(struct tracer *tracer, const siginfo_t *info)
{
	typeof(&tracer->faults[0]) slot = &tracer->faults[info->si_pid % FAULTS_MAX];
	struct notice notice = {
		.kind = NOTICE_END,
		.pid = info->si_pid,
		.status = process_wait_status(info),
	};

	if (slot->pid == notice.pid) {
		notice.fault = slot->fault;
		slot->pid = 0;
	}
	if (leads_a_process(notice.pid))
		tell(tracer, notice);
	/* Only now does its parent hear of it. */
	(void)TEMP_FAILURE_RETRY(waitpid(notice.pid, NULL, __WALL | WNOHANG));
}

static void see_stop(struct tracer *tracer, pid_t tid, int code)
{
	int signal = code & 0xff, event = code >> 8;

	if (event == PTRACE_EVENT_STOP && signal != SIGTRAP) {
		/* Job control: it stays stopped, and SIGCONT brings it back to us. */
		request(PTRACE_LISTEN, tid, 0);
		return;
	}
	if (event == PTRACE_EVENT_STOP && leads_a_process(tid))
		tell(tracer, (struct notice){ .kind = NOTICE_BIRTH, .pid = tid });
	if (!event)
		note_fault(tracer, tid, signal);
	request(PTRACE_CONT, tid, event ? 0 : signal);
}

static _Noreturn void trace(pid_t target, int fd)
{
	struct tracer tracer = { .fd = fd };
	siginfo_t info;

	prctl(PR_SET_NAME, "gpudibs-tracer");
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	descriptors_keep_only(fd, fd);

	int code = request(PTRACE_SEIZE, target, OPTIONS) < 0 ? errno : 0;

	if (TEMP_FAILURE_RETRY(write(fd, &code, sizeof(code))) < 0 || code)
		_exit(0);
	/* A stop that we had collected would lose its signal if we died before passing it on. */
	while (TEMP_FAILURE_RETRY(waitid(P_ALL, 0, &info, WEXITED | WNOWAIT | __WALL)) == 0) {
		if (info.si_code == CLD_TRAPPED)
			see_stop(&tracer, info.si_pid, info.si_status);
		else
			see_end(&tracer, &info);
	}
	_exit(0);
}

void tracer_invite(void)
{
	prctl(PR_SET_PTRACER, getppid());
}

int tracer_start(pid_t target, pid_t *ret_tracer)
{
	int fds[2], code = ECHILD;

	if (pipe2(fds, O_CLOEXEC) < 0)
		return -errno;

	scoped_fd int ours = fds[0], its = fds[1];
	pid_t pid = fork();

	if (pid < 0)
		return -errno;
	if (pid == 0)
		trace(target, its);
	close_fd(&its);
	(void)!TEMP_FAILURE_RETRY(read(ours, &code, sizeof(code)));
	if (code) {
		(void)TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
		return -code;
	}
	fcntl(ours, F_SETFL, O_NONBLOCK);
	*ret_tracer = pid;
	return take_fd(&ours);
}

static const char *obstacle(void)
{
	uint64_t scope;

	if (file_read_field(AT_FDCWD, "/proc/self/status", "TracerPid:").value)
		return "something else, such as a debugger or another --trace, traces it already";
	if (file_read_number(AT_FDCWD, "/proc/sys/kernel/yama/ptrace_scope", &scope) == 0 &&
	    scope > 1)
		return "the sysctl kernel.yama.ptrace_scope is above 1";
	return "a container's seccomp profile may forbid ptrace (docker run --cap-add=SYS_PTRACE)";
}

static int try_on_a_child(void)
{
	int fds[2];
	char byte;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) < 0)
		return -errno;

	scoped_fd int ours = fds[0], its = fds[1];
	pid_t child = fork(), tracer = 0;

	if (child < 0)
		return -errno;
	if (child == 0) {
		close_fd(&ours);
		tracer_invite();
		_exit(TEMP_FAILURE_RETRY(write(its, "", 1)) < 0 ||
		      TEMP_FAILURE_RETRY(read(its, &byte, 1)) < 0);
	}
	close_fd(&its);

	bool invited = TEMP_FAILURE_RETRY(read(ours, &byte, 1)) == 1;
	scoped_fd int fd = invited ? tracer_start(child, &tracer) : -ECHILD;

	close_fd(&ours);
	(void)TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
	if (tracer)
		(void)TEMP_FAILURE_RETRY(waitpid(tracer, NULL, 0));
	return fd < 0 ? fd : 0;
}

int tracer_check(struct error *error)
{
	int r = try_on_a_child();

	if (error_is_shortage(r) || r == -EAGAIN)
		return error_set(error, r, "--trace: cannot start the tracer: %s; " SHORTAGE_REMEDY,
				 strerror(-r));
	if (r < 0)
		return error_set(
			error, r,
			"--trace: cannot trace the job (%s): %s. Have that changed, or leave "
			"the option out: most deaths are seen without it",
			strerror(-r), obstacle());
	return 0;
}

int tracer_read(int fd, struct notice *ret)
{
	ssize_t got = read(fd, ret, sizeof(*ret));

	return got == sizeof(*ret) ? 0 : got < 0 ? -EAGAIN : -EPIPE;
}
