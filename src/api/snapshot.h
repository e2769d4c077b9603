/* A scene, copied out for the caller. It never changes, so threads can share it. */
#pragma once

#include <gpudibs.h>
#include <stdatomic.h>

#include "gpu/sampler.h"
#include "lock/role.h"

struct gpudibs_process {
	struct usage usage;
	struct identity is;
	enum role role;
};

struct gpudibs_gpu {
	struct gpu gpu;
	unsigned int index;
	enum gpu_state state;
	struct gpudibs_process *processes;
	size_t process_count;
};

struct gpudibs_snapshot {
	atomic_uint references;
	int64_t taken_ns;
	char *json;
	struct gpudibs_process *processes;
	size_t gpu_count;
	struct gpudibs_gpu gpus[];
};

/* Adds to @machine who its processes are, and what the claims in @state_path say. */
int snapshot_box(const struct snapshot *machine, const char *state_path, struct error *error,
		 struct gpudibs_snapshot **ret);

/* The same for a new sample. */
int snapshot_survey(struct sampler *sampler, const char *state_path, struct error *error,
		    struct gpudibs_snapshot **ret);
