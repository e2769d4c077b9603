#include "shm/complaint.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/quantity.h"
#include "base/text.h"
#include "proc/holdings.h"

#define PREFIX "gpudibs-no-room-"
#define DIGITS_MAX 20

/* No function of stdio may be called in a handler. Returns the new end. */
static char *put_number(char *at, uint64_t number)
{
	if (number >= 10)
		at = put_number(at, number / 10);
	*at = (char)('0' + number % 10);
	return at + 1;
}

void complaint_lodge(uint64_t wanted_bytes)
{
	char path[sizeof(SHM_PATH "/" PREFIX "-") + DIGITS_MAX + DIGITS_MAX] = SHM_PATH "/" PREFIX;
	char *end = put_number(path + strlen(path), (uint64_t)getpid());
	sigset_t all, before;

	*end = '-';
	put_number(end + 1, wanted_bytes);
	/*
	 * The file wakes a watchdog, whose owner may well end all its workers at once. Should
	 * another thread take that signal, the file stays until the next reclaim.
	 */
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	if (mknod(path, S_IFREG | 0600, 0) == 0)
		unlink(path);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

bool complaint_parse(const char *name, struct complaint *ret)
{
	const char *pid = text_after(name, PREFIX) ?: "";
	size_t length = strspn(pid, "0123456789");
	uint64_t bytes;

	if (!length || length > 8 || pid[length] != '-' ||
	    parse_number(pid + length + 1, UINT64_MAX, &bytes) < 0)
		return false;
	*ret = (struct complaint){ (pid_t)strtol(pid, NULL, 10), bytes };
	return true;
}

void complaint_remove(int dir_fd, const char *name)
{
	struct complaint complaint;
	struct stat status;

	if (complaint_parse(name, &complaint) &&
	    fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && !status.st_size &&
	    status.st_uid == geteuid())
		unlinkat(dir_fd, name, 0);
}
