#include "lock/pulse.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#include "base/file.h"
#include "base/scoped.h"

#define OPEN_FLAGS (O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY)
#define FEEL_TRIES 16

int pulse_start(int dir_fd, const char *name)
{
	char temporary[TEMPORARY_NAME_MAX];

	file_temporary_name(temporary);
	if (mkfifoat(dir_fd, temporary, 0600) < 0)
		return -errno;

	scoped_fd int fd = openat(dir_fd, temporary, O_RDWR | OPEN_FLAGS);

	if (fd >= 0 && fchmod(fd, 0644) == 0 && renameat(dir_fd, temporary, dir_fd, name) == 0)
		return take_fd(&fd);

	int r = -errno;

	unlinkat(dir_fd, temporary, 0);
	return r;
}

void pulse_beat(int fd)
{
	(void)futimens(fd, NULL);
}

void pulse_stop(int *fd)
{
	/* More than the latecomers can read, a byte each, so that it wakes every sleeper. */
	static const char farewell[PIPE_BUF];

	if (*fd >= 0)
		(void)file_write_all(*fd, farewell, sizeof(farewell));
	close_fd(fd);
}

int pulse_feel(int dir_fd, const char *name, struct stat *ret_stat)
{
	for (int try = 0; try < FEEL_TRIES; try++) {
		scoped_fd int fd = openat(dir_fd, name, O_RDONLY | OPEN_FLAGS);
		char byte;

		/* Only our own want of descriptors or memory leaves the question open. */
		if (fd < 0)
			return errno == EMFILE || errno == ENFILE || errno == ENOMEM ? -errno
										     : -ENOENT;
		if (fstat(fd, ret_stat) < 0 || !S_ISFIFO(ret_stat->st_mode))
			return -ENOENT;

		ssize_t got = read(fd, &byte, 1);

		if (got < 0)
			return take_fd(&fd);
		/* A pipe also ends, with or without a farewell, when its owner has replaced it. */
		if (file_still_at(fd, dir_fd, name))
			return got > 0 ? -ENOENT : -EOWNERDEAD;
	}
	return -ENOENT;
}
