/* The probe's own side, and the memory that it shares with us. */
#pragma once

#include "gpu/mask.h"
#include "verify/evidence.h"

enum probe_step {
	STEP_IDENTIFY, /* Loads and starts the runtime. It makes no context. */
	STEP_PIN,
	STEP_ENTER,    /* Whatever a device's first use sets up, so that the next is exact. */
	STEP_ALLOCATE, /* On the device last entered. */
	STEP_EDGE,
};

struct probe_exchange {
	enum probe_step step;
	unsigned int argument; /* The ordinal to enter, or the edge case. */

	char call[CALL_NAME_MAX]; /* The latest, which is to blame for a crash or a hang. */
	struct mishap mishap;
	struct sighting sighting;
	struct edge_answer edge;
};

struct probe_order {
	const struct runtime *runtime;
	const struct snapshot *machine;
	const struct gpu_list *mask; /* NULL for none. */
	enum mask_form form;
	pid_t parent;
};

/* Takes a step for each byte on @socket_fd, until EOF. Its standard error goes to @log_fd. */
_Noreturn void probe_process_run(const struct probe_order *order, struct probe_exchange *exchange,
				 int socket_fd, int log_fd);
