/* Where a path really is, for any process: its table of mounts is open to all. */
#pragma once

#include <limits.h>

struct place {
	char device[24], type[32], options[256]; /* Of the file system. */
	char point[PATH_MAX], root[PATH_MAX];	 /* Where it is mounted, and which part of it. */
	char path[PATH_MAX];			 /* From the top of the file system. */
};

/* @process is "self" or a pid. @path is absolute and has no links, but need not exist. */
int mounts_locate(const char *process, const char *path, struct place *ret);
