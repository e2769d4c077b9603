/* Locals that are released when their scope ends. */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define scoped(release) __attribute__((cleanup(release)))
#define scoped_fd scoped(close_fd)
#define scoped_dir scoped(close_dir)
#define scoped_file scoped(close_file)
#define scoped_free scoped(free_ptr)

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

static inline void close_fd(int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = saved;
}

static inline void close_dir(DIR **dir)
{
	if (*dir)
		closedir(*dir);
}

static inline void close_file(FILE **file)
{
	if (*file)
		fclose(*file);
}

static inline void free_ptr(void *ptr)
{
	free(*(void **)ptr);
}

static inline int take_fd(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}

#define take_ptr(ptr)                          \
	({                                     \
		typeof(*(ptr)) taken = *(ptr); \
		*(ptr) = NULL;                 \
		taken;                         \
	})
