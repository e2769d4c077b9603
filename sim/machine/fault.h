/* What is wrong with the machine. The zeroed struct is a healthy one. */
#pragma once

#include "machine/machine.h"

/* PID_MAX_LIMIT: a number above it names no process on any kernel. */
#define HOST_PID_OFFSET 4194304
#define HOST_PID_DRIVER "525.147.05"

struct faults {
	uint64_t lost, hung, denied, mig; /* Sets of GPUs. */
	int64_t teardown_ns, free_ns, latency_ns;
	bool hang, crash, mismatch, host_pids, hidden, no_process_memory, no_process_list;
};

/* Applies one specification, such as "lost:3" or "clear". */
int faults_apply(struct faults *faults, const struct machine *machine, const char *spec,
		 struct error *error);
