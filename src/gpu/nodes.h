/*
 * Device nodes. To have one open is not to use the GPU, since monitors hold them all; but every
 * user opens one first, and holds it for as long as it has a context.
 */
#pragma once

#include "gpu/snapshot.h"

/* Whether @pid holds the node of @gpu. Negative if we may not look, or there is no node. */
int nodes_held_by(const struct gpu *gpu, pid_t pid);

/* Tells when a node is opened. Opens through a container's own copy of a node go unseen. */
struct tripwire {
	int fd;
	int error; /* Why a node that is there could not be wired, or 0. */
	struct gpu_set wired;
	int watches[GPU_MAX][2];
};

/* Wires what it can: under WSL, or past the user's inotify limit, that is nothing. */
void tripwire_open(struct tripwire *tripwire, const struct snapshot *snapshot);
void tripwire_close(struct tripwire *tripwire);

/* The GPUs whose nodes were opened since the last call. */
struct gpu_set tripwire_read(struct tripwire *tripwire);
