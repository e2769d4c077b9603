#include "proc/waiting.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <sys/syscall.h>

#include "base/scoped.h"
#include "base/text.h"

/* Channels are the kernel's private names, which vary with release and compiler. */
static const struct {
	const char *name, *phrase, *channels;
} kinds[] = {
	[WAIT_UNKNOWN] = { NULL, "-", NULL },
	[WAIT_NOTHING] = { "nothing", "nothing", NULL },
	[WAIT_LOCK] = { "lock", "a lock or a thread (futex)", "*@(futex|semtimedop)*" },
	[WAIT_FILE_LOCK] = { "file_lock", "a file lock", "*@(lock_inode_wait|setlk|sys_flock)*" },
	[WAIT_PIPE_READ] = { "pipe_read", "input on a pipe", "*pipe_read*" },
	[WAIT_PIPE_WRITE] = { "pipe_write", "room in a pipe", "*pipe_write*" },
	[WAIT_PIPE_OPEN] = { "pipe_open", "the other end of a FIFO",
			     "@(wait_for_partner|fifo_open)*" },
	[WAIT_SOCKET] = { "socket", "a socket", "*(_)@(unix|inet|tcp|sk|skb|sock)_*" },
	[WAIT_TERMINAL] = { "terminal", "the terminal", "?(n_)tty_*" },
	[WAIT_CHILD] = { "child", "a child", "@(do_wait|kernel_clone|*do_fork|*vfork*)?(.*)" },
	[WAIT_TIMER] = { "timer", "a timer (sleep)", "*nanosleep*" },
	[WAIT_SIGNAL] = { "signal", "a signal", "*@(sigsuspend|sigtimedwait|sys_pause)*" },
	[WAIT_EVENTS] = { "events", "events (poll)",
			  "@(ep_poll|do_epoll|poll_schedule|do_select|do_?(sys_)poll)*" },
	[WAIT_DISK] = { "disk", "file I/O",
			"*(_)@(io_schedule|folio_|lock_page|wait_on_@(page|buffer)|blk_|submit_bio|"
			"rq_qos|balance_dirty|jbd2|ext4|xfs|xlog|btrfs)*" },
	[WAIT_NETWORK_FS] = { "network_fs", "a network or FUSE file system",
			      "*(_)@(nfs|rpc_|ceph|cifs|smb|ptlrpc|p9_|fuse|request_wait_ans)*" },
	[WAIT_MEMORY] = { "memory", "memory", "*@(mem_cgroup|over_high|reclaim|userfault)*" },
	[WAIT_GPU] = { "gpu", "the GPU driver",
		       "*(_)@(nv[_0-9]|nvidia|uvm_|os_acquire|amdgpu|kfd_|dma_fence)*" },
	[WAIT_THAW] = { "thaw", "its frozen cgroup to thaw", "*@(refrigerator|freezer_trap)*" },
	[WAIT_KERNEL] = { "kernel", "the kernel", NULL },
	[WAIT_CONTINUE] = { "continue", "SIGCONT", NULL },
	[WAIT_DEBUGGER] = { "debugger", "a debugger", NULL },
	[WAIT_PARENT] = { "parent", "its parent", NULL },
};

const char *waiting_name(enum wait_kind kind)
{
	return kinds[kind].name;
}

const char *waiting_phrase(enum wait_kind kind)
{
	return kinds[kind].phrase;
}

void waiting_parse_call(const char *line, struct wait_clues *clues)
{
	char *rest;

	clues->call = strtol(line, &rest, 10);
	clues->in_call = rest != line && clues->call >= 0;
	for (size_t i = 0; i < ARRAY_SIZE(clues->arguments); i++)
		clues->arguments[i] = strtoull(rest, &rest, 16);
}

static bool reads(long call)
{
	return call == SYS_read || call == SYS_readv || call == SYS_pread64 ||
	       call == SYS_recvfrom || call == SYS_recvmsg;
}

static bool writes(long call)
{
	return call == SYS_write || call == SYS_writev || call == SYS_pwrite64 ||
	       call == SYS_sendto || call == SYS_sendmsg;
}

static bool locks_a_file(const struct wait_clues *clues)
{
	return clues->call == SYS_flock ||
	       (clues->call == SYS_fcntl &&
		(clues->arguments[1] == F_SETLKW || clues->arguments[1] == F_OFD_SETLKW));
}

int waiting_descriptor(const struct wait_clues *clues)
{
	long call = clues->call;
	bool has_one = reads(call) || writes(call) || locks_a_file(clues) || call == SYS_ioctl ||
		       call == SYS_fsync || call == SYS_fdatasync || call == SYS_connect ||
		       call == SYS_accept || call == SYS_accept4;

	return clues->in_call && has_one && clues->arguments[0] <= INT_MAX
		       ? (int)clues->arguments[0]
		       : -1;
}

static bool matches(const char *pattern, const char *string)
{
	return pattern && fnmatch(pattern, string, FNM_EXTMATCH) == 0;
}

static enum wait_kind judge_file(const struct wait_clues *clues)
{
	if (locks_a_file(clues))
		return WAIT_FILE_LOCK;
	if (text_after(clues->file, "pipe:"))
		return writes(clues->call) ? WAIT_PIPE_WRITE : WAIT_PIPE_READ;
	if (text_after(clues->file, "socket:"))
		return WAIT_SOCKET;
	if (matches("/dev/@(pts/*|tty*|console)", clues->file))
		return WAIT_TERMINAL;
	return matches("/dev/@(nvidia*|kfd|dri/*)", clues->file) ? WAIT_GPU : WAIT_UNKNOWN;
}

static enum wait_kind judge_call(const struct wait_clues *clues)
{
	switch (clues->in_call ? clues->call : -1) {
	case SYS_futex:
		return WAIT_LOCK;
	case SYS_wait4:
	case SYS_waitid:
		return WAIT_CHILD;
	case SYS_nanosleep:
	case SYS_clock_nanosleep:
		return WAIT_TIMER;
	case SYS_rt_sigsuspend:
	case SYS_rt_sigtimedwait:
		return WAIT_SIGNAL;
#ifdef SYS_poll /* The newer architectures have only their successors. */
	case SYS_poll:
	case SYS_epoll_wait:
#endif
	case SYS_ppoll:
	case SYS_epoll_pwait:
		return WAIT_EVENTS;
	case SYS_pselect6:
		/* With no descriptors, it is how Python slept before 3.11. */
		return clues->arguments[0] ? WAIT_EVENTS : WAIT_TIMER;
	default:
		return waiting_descriptor(clues) >= 0 ? judge_file(clues) : WAIT_UNKNOWN;
	}
}

static enum wait_kind judge_channel(const char *channel)
{
	for (enum wait_kind kind = 0; kind < ARRAY_SIZE(kinds); kind++)
		if (matches(kinds[kind].channels, channel))
			return kind;
	return WAIT_UNKNOWN;
}

enum wait_kind waiting_judge(const struct wait_clues *clues)
{
	enum wait_kind by_call = judge_call(clues), by_channel = judge_channel(clues->channel);

	switch (clues->state) {
	case 'R':
		return WAIT_NOTHING;
	case 'T':
		return WAIT_CONTINUE;
	case 't':
		return WAIT_DEBUGGER;
	case 'Z':
		return WAIT_PARENT;
	case 'D':
		/* Any call can fault on a page, so it says little about a wait of this kind. */
		return by_channel ?: by_call == WAIT_GPU ? WAIT_GPU : WAIT_KERNEL;
	default:
		return by_channel == WAIT_THAW ? WAIT_THAW : by_call ?: by_channel;
	}
}
