#include "proc/signals.h"

#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>

#include "base/scoped.h"
#include "base/text.h"

#define NAMED(name) [SIG##name] = #name

/* sigabbrev_np() needs glibc 2.32. */
static const char *const names[] = {
	NAMED(HUP),  NAMED(INT),    NAMED(QUIT), NAMED(ILL),   NAMED(TRAP),   NAMED(ABRT),
	NAMED(BUS),  NAMED(FPE),    NAMED(KILL), NAMED(USR1),  NAMED(SEGV),   NAMED(USR2),
	NAMED(PIPE), NAMED(ALRM),   NAMED(TERM), NAMED(CHLD),  NAMED(CONT),   NAMED(STOP),
	NAMED(TSTP), NAMED(TTIN),   NAMED(TTOU), NAMED(URG),   NAMED(XCPU),   NAMED(XFSZ),
	NAMED(PROF), NAMED(VTALRM), NAMED(IO),	 NAMED(WINCH), NAMED(STKFLT), NAMED(PWR),
	NAMED(SYS),
};

static const int endings[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM };

struct label signal_name(int signal)
{
	struct label label;

	if (signal > 0 && (size_t)signal < ARRAY_SIZE(names) && names[signal])
		text_format(label.text, "SIG%s", names[signal]);
	else if (signal == SIGRTMIN)
		text_set(label.text, "SIGRTMIN");
	else
		text_format(label.text, "SIGRTMIN%+d", signal - SIGRTMIN);
	return label;
}

int signal_parse(const char *string, int *ret)
{
	const char *bare = text_after_nocase(string, "SIG") ?: string;
	uint64_t number = 0;

	(void)parse_number(string, INT32_MAX, &number);
	for (int signal = 1; signal <= SIGRTMAX; signal++) {
		struct label name = signal_name(signal);

		if ((int)number == signal || strcasecmp(bare, name.text + strlen("SIG")) == 0) {
			*ret = signal;
			return 0;
		}
	}
	return -EINVAL;
}

bool signal_asks_to_end(int signal)
{
	for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
		if (endings[i] == signal)
			return true;
	return false;
}

bool signal_is_ignored(int signal)
{
	struct sigaction action;

	return sigaction(signal, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

static int open_set(const sigset_t *set)
{
	int fd = signalfd(-1, set, SFD_CLOEXEC | SFD_NONBLOCK);

	if (fd < 0)
		return -errno;
	sigprocmask(SIG_BLOCK, set, NULL);
	return fd;
}

int signals_open_endings(void)
{
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
		if (!signal_is_ignored(endings[i]))
			sigaddset(&set, endings[i]);
	return open_set(&set);
}

int signals_open_all(void)
{
	sigset_t set;

	sigfillset(&set);
	sigdelset(&set, SIGSEGV);
	sigdelset(&set, SIGBUS);
	sigdelset(&set, SIGILL);
	sigdelset(&set, SIGFPE);
	return open_set(&set);
}

int signals_read(int fd, pid_t *ret_sender)
{
	struct signalfd_siginfo info;

	if (read(fd, &info, sizeof(info)) != sizeof(info))
		return 0;
	if (ret_sender)
		*ret_sender = (pid_t)info.ssi_pid;
	return (int)info.ssi_signo;
}

void signal_stop(int signal)
{
	sigset_t set, before;

	if (signal_is_ignored(signal))
		signal = SIGSTOP;
	sigemptyset(&set);
	sigaddset(&set, signal);
	kill(getpid(), signal);
	sigprocmask(SIG_UNBLOCK, &set, &before);
	sigprocmask(SIG_SETMASK, &before, NULL);
}

void signal_die(int signal)
{
	sigset_t set;

	prctl(PR_SET_DUMPABLE, 0);
	sigaction(signal, &(struct sigaction){ .sa_handler = SIG_DFL }, NULL);
	sigemptyset(&set);
	sigaddset(&set, signal);
	kill(getpid(), signal);
	sigprocmask(SIG_UNBLOCK, &set, NULL);
	/* The first process of a PID namespace cannot kill itself. */
	_exit(128 + signal);
}
