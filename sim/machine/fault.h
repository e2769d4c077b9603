/* What is wrong with the machine. The zeroed struct is a healthy one. */
#pragma once

#include "machine/machine.h"

/* PID_MAX_LIMIT: a number above it names no process on any kernel. */
#define HOST_PID_OFFSET 4194304
#define HOST_PID_DRIVER "525.147.05"

#define XID_LOG_MAX 64U

/* Xid number N since the start is entries[N % XID_LOG_MAX]. */
struct xid_log {
	unsigned int count;
	struct xid {
		uint16_t gpu, number;
	} entries[XID_LOG_MAX];
};

struct faults {
	uint64_t lost, hung, denied, mig, destroyed; /* Sets of GPUs. */
	uint16_t throttles[GPU_MAX], failed_sensors[GPU_MAX];
	struct xid_log xids;
	int64_t teardown_ns, free_ns, latency_ns;
	bool hang, crash, mismatch, host_pids, hidden, no_process_memory, no_process_list;
};

/* Applies one specification, such as "lost:3" or "clear". */
int faults_apply(struct faults *faults, const struct machine *machine, const char *spec,
		 struct error *error);
