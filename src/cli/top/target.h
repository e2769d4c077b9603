/* The process that the user means to signal. It is fixed before the question is put. */
#pragma once

#include "cli/top/model.h"

struct target {
	struct process_ref ref;
	unsigned int gpu;
	struct identity is;
	char command[256];
	const char *warning; /* What else a signal would harm, or NULL. */
};

/* Each returns why not, or NULL. */
const char *target_choose(const struct scene *scene, const struct task *task, struct target *ret);
const char *target_signal(const struct scene *scene, const struct target *target, int signal);
