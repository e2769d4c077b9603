/*
 * The two configuration files. If $GPUDIBS_SYSROOT has a directory etc/, as a simulated machine's
 * has, both are looked for below it. A variable that is merely stale or mistyped sheds nothing.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/ini.h"

#define CONFIG_SYSTEM_PATH "/etc/gpudibs.conf"

struct config_file {
	char path[PATH_MAX]; /* Empty for a user with no home. */
	bool of_system;
};

struct config_file config_of_system(void);
struct config_file config_of_user(void);

/* Shows @visit the keys of "run" or of "limits". Returns 1, or 0 if there is no such file. */
int config_read(const struct config_file *file, const char *section, ini_visitor *visit,
		void *context, struct error *error);
