/* The machine as gpudibs status --json shows it. */
#pragma once

#include "base/json.h"
#include "lock/role.h"

/* NULL if memory ran out. */
json_t *status_to_json(const struct scene *scene);
