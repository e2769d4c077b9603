/* The process to which a segment was handed. It holds no lock yet, so it is known by its pid. */
#pragma once

#include <sys/types.h>

#include "shm/owned_format.h"

enum tenure {
	TENURE_UNKNOWN,
	TENURE_LASTS,
	TENURE_OVER,
};

/* Fails with ESRCH if @pid has ended. */
int heir_name(pid_t pid, struct heir *ret);

bool heir_is_self(const struct heir *heir);
enum tenure heir_judge(const struct heir *heir);
