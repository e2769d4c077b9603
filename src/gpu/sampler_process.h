/* The sampler as a process, for the command. */
#pragma once

#include "gpu/exchange.h"

/*
 * Answers questions on @socket_fd, and dies when the last writer of the pipe @lifeline_fd does.
 * @latest is what the samplers before it saw, and may be empty.
 */
_Noreturn void sampler_process_run(struct exchange *exchange, const struct snapshot *latest,
				   int socket_fd, int lifeline_fd);
