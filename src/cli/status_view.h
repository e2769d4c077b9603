/* The two forms of gpudibs status. */
#pragma once

#include "base/json.h"
#include "lock/role.h"

void status_print_table(const struct scene *scene);

/* NULL if memory ran out. */
json_t *status_to_json(const struct scene *scene);

/* 0 if it is another PID namespace's. */
static inline pid_t posting_pid(const struct posting *posting)
{
	return posting->local ? posting->claim.root.pid : 0;
}
