/* The leases and waiters of a capture. They last as long as the calling process. */
#pragma once

#include "base/json.h"

/* Builds the state directory, which is @path from @dir_fd. */
int claims_post(int dir_fd, const char *path, const json_t *capture, const json_t *pids);
