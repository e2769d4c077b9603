/* One look at the machine, as plain data that can cross between processes. */
#pragma once

#include <limits.h>
#include <stddef.h>
#include <sys/types.h>

#include "base/quantity.h"
#include "gpu/set.h"

#define GPU_ID_MAX 96
#define GPU_FAULT_MAX 96
#define USAGE_MAX 16384U

/* What a GPU is. A string that could not be read is empty; a lost GPU may even lack its id. */
struct gpu_identity {
	unsigned int vendor; /* Index into backends[]. */
	char id[GPU_ID_MAX];
	char uuid[GPU_ID_MAX];
	char pci[24];
	char name[96];
	uint64_t runtime_order; /* The runtime sorts its devices by this; 0 if unknown. */
};

struct gpu {
	struct gpu_identity is;
	char node[24];	      /* The device node, below /dev. */
	char shared_node[24]; /* One that users of any GPU of this vendor open. */
	bool host_pids;	      /* The driver does not translate pids for containers. */

	bool sampled;		   /* Asked about this time; if not, the rest is unknown. */
	char fault[GPU_FAULT_MAX]; /* Why it gave no answer. */
	bool partitioned;	   /* That is the fault, and it will not pass. */
	bool processes_known;
	bool process_load_unsupported;
	struct reading total_bytes, used_bytes, utilization_percent, energy_mj;
	uint64_t overhead_bytes; /* The part of used_bytes that no listed process answers for. */
};

enum usage_kind {
	USAGE_COMPUTE = 1 << 0,
	USAGE_GRAPHICS = 1 << 1,
	USAGE_MPS_CLIENT = 1 << 2,
};

/* One process on one GPU. */
struct usage {
	unsigned int gpu;
	unsigned int kinds;
	pid_t pid; /* As the driver gave it: see census.h. */
	struct reading memory_bytes, utilization_percent;
};

/* Large, but pages that are never touched cost nothing. */
struct snapshot {
	int64_t taken_ns;
	unsigned int gpu_count, usage_count;
	struct gpu gpus[GPU_MAX];
	struct usage usages[USAGE_MAX]; /* In order of GPU. */
};

#define snapshot_foreach_usage(each, snapshot, index)                         \
	for (const struct usage *each = (snapshot)->usages;                   \
	     (each) < (snapshot)->usages + (snapshot)->usage_count; (each)++) \
		if ((each)->gpu == (index))

static inline bool gpu_answered(const struct gpu *gpu)
{
	return gpu->sampled && !*gpu->fault;
}

void snapshot_copy(struct snapshot *to, const struct snapshot *from);

/* The index of the GPU with this id, or -ENOENT. */
int snapshot_find(const struct snapshot *snapshot, const char *id);

struct gpu_set snapshot_of_vendor(const struct snapshot *snapshot, unsigned int vendor);

/* The entry of @pid on @gpu, the GPU being filled in; a new one if need be. NULL when full. */
struct usage *snapshot_note_usage(struct snapshot *snapshot, unsigned int gpu, pid_t pid);

/*
 * Memory in use that neither the driver nor a listed process accounts for. Where the driver
 * withholds a process's figure, the rest is put down to that process, unless @others_may_hide.
 */
struct reading snapshot_unexplained_bytes(const struct snapshot *snapshot, unsigned int gpu,
					  bool others_may_hide);
