#include "shm/private.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/scoped.h"
#include "base/text.h"
#include "proc/holdings.h"

static int write_setting(const char *path, const char *value)
{
	scoped_fd int fd = open(path, O_WRONLY | O_CLOEXEC);

	return fd < 0 ? -errno : file_write_all(fd, value, strlen(value));
}

/* We keep our ids, and so lose at exec the powers that the new namespace gives us. */
static int enter_user_namespace(void)
{
	char uids[32], gids[32];

	text_format(uids, "%u %u 1", geteuid(), geteuid());
	text_format(gids, "%u %u 1", getegid(), getegid());
	if (unshare(CLONE_NEWUSER | CLONE_NEWNS) < 0)
		return -errno;
	return write_setting("/proc/self/setgroups", "deny")
		       ?: write_setting("/proc/self/uid_map", uids)
				  ?: write_setting("/proc/self/gid_map", gids);
}

int shm_make_private(uint64_t size_bytes)
{
	char buffer[64];
	struct text options = TEXT(buffer);
	int r = unshare(CLONE_NEWNS) == 0 ? 0 : enter_user_namespace();

	if (r < 0)
		return r;
	text_add(&options, "mode=1777");
	if (size_bytes)
		text_add(&options, ",size=%" PRIu64, size_bytes);
	/* Mounts from outside, as of an automounter, still arrive; ours does not leave. */
	if (mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0 ||
	    mount("tmpfs", SHM_PATH, "tmpfs", MS_NOSUID | MS_NODEV, buffer) < 0)
		return -errno;
	return 0;
}

static const char *obstacle(int code)
{
	uint64_t value;

	if (access(SHM_PATH, F_OK) < 0)
		return "there is no " SHM_PATH " to mount it on";
	if (code == ENOSPC)
		return "the sysctl user.max_user_namespaces or user.max_mnt_namespaces allows no "
		       "more";
	if (file_read_number(AT_FDCWD, "/proc/sys/kernel/unprivileged_userns_clone", &value) == 0 &&
	    !value)
		return "the sysctl kernel.unprivileged_userns_clone is 0";
	if (file_read_number(AT_FDCWD, "/proc/sys/kernel/apparmor_restrict_unprivileged_userns",
			     &value) == 0 &&
	    value)
		return "the sysctl kernel.apparmor_restrict_unprivileged_userns is 1";
	return "it needs a user namespace, which a chroot and most containers forbid";
}

int shm_check_private(uint64_t size_bytes, struct error *error)
{
	pid_t child = fork();
	int status = 0;

	if (child == 0)
		_exit(-shm_make_private(size_bytes));

	int code = child < 0 || waitpid(child, &status, 0) < 0 ? errno
		   : WIFEXITED(status)			       ? WEXITSTATUS(status)
							       : EPERM;

	if (!code)
		return 0;
	return error_set(error, -code,
			 "--private-shm: cannot give the job a " SHM_PATH " of its own (%s): %s. "
			 "Have that changed, or leave the option out: the job's segments are then "
			 "removed one by one",
			 strerror(code), obstacle(code));
}
