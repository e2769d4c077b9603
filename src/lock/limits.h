/*
 * What the administrator has put in [limits] of /etc/gpudibs.conf. A simulated machine has its own,
 * $GPUDIBS_SYSROOT/etc/gpudibs.conf, which a test may write at any time: see config.h.
 */
#pragma once

#include "base/error.h"
#include "gpu/snapshot.h"

/* Zeroed, there are none. */
struct limits {
	int64_t max_reserve_ns;
	unsigned int max_gpus_per_user;
	char offline[4096]; /* As for --gpu-ids. */
};

/* A missing file is no error. A faulty one is, and is named with its line. */
int limits_read(struct error *error, struct limits *ret);

/* The offline GPUs that @machine has, with their instances. A container may lack some. */
struct gpu_set limits_offline(const struct limits *limits, const struct snapshot *machine);

/* The same by the file as it is. A faulty one is no reason to show nothing, and gives none. */
struct gpu_set limits_offline_now(const struct snapshot *machine);

/* Whether @key belongs in [limits]. */
bool limits_has_key(const char *key);
