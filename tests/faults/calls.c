#include "calls.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "marker.h"

#define CALL(name, subject, ...)            \
	{                                   \
		SYS_##name, #name, subject, \
		{                           \
			__VA_ARGS__         \
		}                           \
	}
#define SURE(name) CALL(name, ON_NOTHING, 0)

/* clang-format off */
const struct call calls[] = {
	{ SYS_marker, "malloc", ON_NOTHING, { ENOMEM } },
	CALL(mmap, ON_NOTHING, ENOMEM),
	CALL(clone, ON_NOTHING, ENOMEM, EAGAIN),
	CALL(vfork, ON_NOTHING, ENOMEM, EAGAIN),
	CALL(execve, ON_PATH, ENOMEM, EMFILE),

	CALL(openat, ON_PATH_AT, ENOMEM, EMFILE, ENOSPC),
	CALL(pidfd_open, ON_NOTHING, ENOMEM, EMFILE),
	CALL(pipe2, ON_NOTHING, ENOMEM, EMFILE),
	CALL(socket, ON_NOTHING, ENOMEM, EMFILE),
	CALL(socketpair, ON_NOTHING, ENOMEM, EMFILE),
	CALL(signalfd4, ON_NOTHING, ENOMEM, EMFILE),
	CALL(eventfd2, ON_NOTHING, ENOMEM, EMFILE),
	CALL(epoll_create1, ON_NOTHING, ENOMEM, EMFILE),
	CALL(inotify_init1, ON_NOTHING, ENOMEM, EMFILE),
	CALL(dup, ON_FD, EMFILE),
	CALL(fcntl, ON_FD, ENOLCK, EMFILE),
	CALL(flock, ON_FD, ENOMEM, ENOLCK, EINTR),
	CALL(epoll_ctl, ON_NOTHING, ENOMEM, ENOSPC),
	CALL(inotify_add_watch, ON_PATH_AT, ENOMEM, ENOSPC),

	CALL(newfstatat, ON_PATH_AT, ENOMEM),
	CALL(statx, ON_PATH_AT, ENOMEM),
	CALL(statfs, ON_PATH, ENOMEM),
	CALL(fstatfs, ON_FD, ENOMEM),
	CALL(access, ON_PATH, ENOMEM),
	CALL(faccessat, ON_PATH_AT, ENOMEM),
	CALL(faccessat2, ON_PATH_AT, ENOMEM),
	CALL(readlink, ON_PATH, ENOMEM),
	CALL(readlinkat, ON_PATH_AT, ENOMEM),
	CALL(getcwd, ON_NOTHING, ENOMEM),
	CALL(getdents64, ON_FD, ENOMEM),
	CALL(unlink, ON_PATH, ENOMEM),
	CALL(unlinkat, ON_PATH_AT, ENOMEM),
	CALL(utimensat, ON_FD, ENOMEM),
	CALL(fchmod, ON_FD, ENOMEM),
	CALL(fchmodat, ON_PATH_AT, ENOMEM),
	CALL(mkdir, ON_PATH, ENOMEM, ENOSPC),
	CALL(mkdirat, ON_PATH_AT, ENOMEM, ENOSPC),
	CALL(mknodat, ON_PATH_AT, ENOMEM, ENOSPC),
	CALL(unshare, ON_NOTHING, ENOMEM, ENOSPC),
	CALL(mount, ON_NOTHING, ENOMEM, ENOSPC),
	CALL(linkat, ON_PATH_AT, ENOMEM, ENOSPC),
	CALL(rename, ON_PATH, ENOMEM, ENOSPC),
	CALL(renameat, ON_PATH_AT, ENOMEM, ENOSPC),
	CALL(renameat2, ON_PATH_AT, ENOMEM, ENOSPC),
	CALL(ftruncate, ON_FD, ENOSPC),

	CALL(read, ON_FD, ENOMEM, EINTR),
	CALL(pread64, ON_FD, ENOMEM),
	CALL(write, ON_FD, ENOMEM, ENOSPC, EINTR),
	CALL(pwrite64, ON_FD, ENOMEM, ENOSPC),
	CALL(bind, ON_FD, ENOMEM),
	CALL(connect, ON_FD, ENOMEM),
	CALL(setsockopt, ON_FD, ENOMEM),
	CALL(sendto, ON_FD, ENOMEM, EINTR),
	CALL(recvfrom, ON_FD, EINTR),
	/* Only sets of over thirty descriptors take memory. */
	CALL(ppoll, ON_NOTHING, EINTR),
	CALL(poll, ON_NOTHING, EINTR),
	CALL(epoll_wait, ON_NOTHING, EINTR),
	CALL(wait4, ON_NOTHING, EINTR),
	CALL(waitid, ON_NOTHING, EINTR),
	CALL(getrandom, ON_NOTHING, EAGAIN),

	/* Of these, brk() fails as a malloc(), and rt_sigtimedwait() is given no time to wait. */
	SURE(brk), SURE(rt_sigtimedwait), SURE(munmap), SURE(mremap), SURE(mprotect), SURE(madvise),
	SURE(close), SURE(close_range), SURE(dup2), SURE(lseek), SURE(fstat), SURE(ioctl),
	SURE(shutdown), SURE(getsockname), SURE(getsockopt), SURE(futex), SURE(set_robust_list),
	SURE(getpid), SURE(gettid), SURE(getuid), SURE(geteuid), SURE(getgid), SURE(getegid),
	SURE(getpgrp), SURE(getpgid), SURE(getsid), SURE(setsid), SURE(setpgid), SURE(prctl),
	SURE(prlimit64), SURE(getrusage), SURE(uname), SURE(umask), SURE(sysinfo),
	SURE(clock_gettime), SURE(clock_getres), SURE(sched_getaffinity), SURE(sched_yield),
	SURE(rt_sigaction), SURE(rt_sigprocmask), SURE(rt_sigpending), SURE(kill), SURE(tgkill),
	SURE(pidfd_send_signal), SURE(inotify_rm_watch), SURE(ptrace), SURE(exit_group),
	{ 0 },
};
/* clang-format on */

const struct call *call_of(const struct tracee *tracee)
{
	for (const struct call *call = calls; call->name; call++)
		if (call->number == tracee->number)
			return call;
	return NULL;
}

bool call_lists(const struct call *call, int code)
{
	for (size_t i = 0; i < CALL_ERRORS_MAX; i++)
		if (call->errors[i] == code)
			return true;
	return false;
}

static bool is_on_a_file(const struct tracee *tracee)
{
	char subject[SUBJECT_MAX];

	tracee_read_fd(tracee, tracee->arguments[0], subject);
	return subject[0] == '/';
}

static bool fcntl_can_fail(int command, int code)
{
	if (code == EMFILE)
		return command == F_DUPFD || command == F_DUPFD_CLOEXEC;
	return command == F_SETLK || command == F_OFD_SETLK;
}

bool call_can_fail(const struct call *call, const struct tracee *tracee, int code)
{
	const uint64_t *arguments = tracee->arguments;

	if (!call_lists(call, code))
		return false;
	switch (call->number) {
	case SYS_marker:
		return arguments[0] == MARKER_ALLOCATION;
	case SYS_openat:
		return code != ENOSPC || arguments[2] & O_CREAT;
	case SYS_fcntl:
		return fcntl_can_fail((int)arguments[1], code);
	case SYS_flock:
		return !(arguments[1] & LOCK_UN) && (code != EINTR || !(arguments[1] & LOCK_NB));
	case SYS_epoll_ctl:
		return (int)arguments[1] == EPOLL_CTL_ADD;
	case SYS_read:
	case SYS_write:
		return is_on_a_file(tracee) == (code != EINTR);
	case SYS_sendto:
	case SYS_recvfrom:
		return code != EINTR ||
		       (!(arguments[3] & MSG_DONTWAIT) && tracee_fd_blocks(tracee, arguments[0]));
	case SYS_wait4:
		return !(arguments[2] & WNOHANG);
	case SYS_waitid:
		return !(arguments[3] & WNOHANG);
	default:
		return true;
	}
}

void call_describe(const struct call *call, const struct tracee *tracee, char ret[SUBJECT_MAX])
{
	ret[0] = '\0';
	if (call->subject == ON_PATH || call->subject == ON_PATH_AT)
		tracee_read_string(tracee, tracee->arguments[call->subject == ON_PATH_AT], ret);
	if (call->subject != ON_NOTHING && !ret[0])
		tracee_read_fd(tracee, tracee->arguments[0], ret);
}
