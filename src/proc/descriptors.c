#include "proc/descriptors.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/file.h"
#include "base/scoped.h"
#include "base/text.h"

/* How far to search when there is no /proc to list them. */
#define BLIND_SEARCH_FDS 1024

void descriptors_reserve_standard(void)
{
	/* Read-only, so that writing to a closed output still fails. */
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY | O_CLOEXEC) < 0)
			return;
}

static void silence_up_to(int last_fd)
{
	scoped_fd int null = open("/dev/null", O_RDWR | O_CLOEXEC);

	for (int fd = 0; null >= 0 && fd <= last_fd; fd++)
		dup2(null, fd);
}

static void close_if(bool (*unwanted)(int fd, const int *keep), const int *keep)
{
	scoped_dir DIR *dir = file_open_dir(AT_FDCWD, "/proc/self/fd");
	uint64_t fd = 0;

	while (dir ? file_next_numbered(dir, &fd) != NULL : ++fd < BLIND_SEARCH_FDS)
		if (fd > STDERR_FILENO && !(dir && (int)fd == dirfd(dir)) &&
		    unwanted((int)fd, keep))
			close((int)fd);
}

/* Everything that we open ourselves closes on exec. */
static bool is_inherited(int fd, const int *keep)
{
	(void)keep;
	return fcntl(fd, F_GETFD) == 0;
}

static bool is_not_kept(int fd, const int *keep)
{
	return fd != keep[0] && fd != keep[1];
}

void descriptors_drop_inherited(void)
{
	close_if(is_inherited, NULL);
	silence_up_to(STDOUT_FILENO);
}

void descriptors_keep_only(int first_fd, int second_fd)
{
	close_if(is_not_kept, (const int[]){ first_fd, second_fd });
	silence_up_to(STDERR_FILENO);
}

int descriptors_include(pid_t pid, const char *name)
{
	char path[PATH_MAX];
	uint64_t fd;

	text_format(path, "/proc/%d/fd", pid);

	scoped_dir DIR *dir = file_open_dir(AT_FDCWD, path);

	if (!dir)
		return errno == ENOENT ? 0 : -errno;

	/* By name, since stat() would hang on a file of a dead network mount. */
	for (const char *entry; (entry = file_next_numbered(dir, &fd));) {
		ssize_t length = readlinkat(dirfd(dir), entry, path, sizeof(path) - 1);

		if (length < 0 && errno == EACCES)
			return -EACCES;
		path[length < 0 ? 0 : length] = '\0';
		if (strcmp(basename(path), name) == 0)
			return 1;
	}
	return 0;
}
