/* The sampler's side of sampler.h. */
#pragma once

#include "gpu/machine.h"

/* Shared memory. It is the sampler's from the question's byte until the answer's. */
struct exchange {
	struct sample_request request;
	struct machine_progress progress;
	int result;
	int64_t cost_ns;
	struct error error;
	struct snapshot snapshot;
};

/*
 * Answers questions on @socket_fd, and dies when the last writer of the pipe @lifeline_fd does.
 * @latest is what the samplers before it saw, and may be empty.
 */
_Noreturn void sampler_process_run(struct exchange *exchange, const struct snapshot *latest,
				   int socket_fd, int lifeline_fd);
