/*
 * Which processes have a DRM node open. The kernel keeps no list that a user may read, so the
 * answer is in the descriptors of every process; but one that has not run has opened nothing.
 */
#pragma once

#include <stddef.h>

#include "base/quantity.h"
#include "proc/process.h"

/* Tells one open file from all others. The address is unknown for a device that is not on PCI. */
struct drm_key {
	uint64_t id;
	struct reading pci;
};

struct drm_descriptor {
	int fd;
	unsigned int minor;
	bool is_device; /* And not just a file with the name of one. */
	bool has_key;	/* For the caller to find out. It is forgotten whenever the process runs. */
	struct drm_key key;
};

struct drm_holder {
	struct process_ref ref; /* With no start time unless it has descriptors. */
	int64_t cpu_ns;		/* How long it had run when we looked. */
	bool closed_to_us;
	bool holds_kfd;
	bool is_broker; /* It keeps descriptors on behalf of display servers. */
	struct drm_descriptor *descriptors;
	size_t descriptor_count;
};

bool drm_is_broker(const char *name);

/* Every process, in order of pid. Zeroed, it knows none. */
struct drm_holders {
	struct drm_holder *all;
	size_t count;
	bool complete; /* No process on the machine is hidden from us. */
};

void drm_holders_clear(struct drm_holders *holders);

/* Brings it up to date, reading the descriptors only of processes that are new or have run. */
void drm_holders_sweep(struct drm_holders *holders);

/* Has the next sweep look at @pid in any case. */
void drm_holders_doubt(struct drm_holders *holders, pid_t pid);
