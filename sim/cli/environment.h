/* The environment, which is all that puts a process on the machine. */
#pragma once

#include <limits.h>

#include "base/error.h"

/* The directory, within the machine's, that anyone may write to. */
#define SHARED_DIR "tmp"

/* Where the simulator is installed. */
struct installation {
	char program[PATH_MAX];
	char library_dir[PATH_MAX]; /* Holds the libnvidia-ml.so.1 of one driver. */
};

int installation_find(const char *driver_version, struct installation *ret, struct error *error);

int environment_enter(const struct installation *installation, const char *directory);
