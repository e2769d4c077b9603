/*
 * The open DRM files of the machine. dup(), fork() and sockets spread one over many descriptors
 * and processes; here each is one client, read once and put down to one process.
 */
#pragma once

#include "gpu/drm_holders.h"
#include "gpu/drm_load.h"
#include "gpu/snapshot.h"

/* Runtimes and monitors open every GPU, often with a token allocation. */
#define TOKEN_BYTES (32 * MIB)

struct drm_client {
	struct drm_key key;
	unsigned int minor;

	/* The oldest process that holds it: the others are its forks. */
	struct process_ref owner;
	int fd;
	bool owner_is_broker, owner_holds_kfd;
	bool held;	/* Still so at the last look. */
	bool just_read; /* By the sweep of this round, which read it to learn its key. */

	bool has_run;
	unsigned int kinds; /* Of all the work that it has done. */
	struct reading device_bytes, host_bytes;
	struct drm_load load;
};

/* Zeroed, it knows none. */
struct drm_clients {
	struct drm_holders holders;
	int64_t sweep_due_ns;
	struct drm_client *all; /* In order of key. */
	size_t count;
	bool incomplete; /* For want of memory. */
};

struct drm_gpu {
	uint64_t pci;
	unsigned int render_minor;
	bool partitioned; /* All its partitions give one address, and differ only in their nodes. */
};

void drm_clients_clear(struct drm_clients *clients);

/* Starts a round of samples. See SAMPLE_NO_OPENS. */
void drm_clients_begin(struct drm_clients *clients, unsigned int details);

/* Takes a reading of each client of @gpu, after looking for new ones if that is due. */
void drm_clients_read(struct drm_clients *clients, const struct drm_gpu *gpu);

/* Whether @gpu can have no client beyond those that were read. */
bool drm_clients_complete(const struct drm_clients *clients, const struct drm_gpu *gpu);

bool drm_client_is_on(const struct drm_client *client, const struct drm_gpu *gpu);

#define drm_client_foreach(client, clients, gpu)                                 \
	for (struct drm_client *client = (clients)->all;                         \
	     client && (client) < (clients)->all + (clients)->count; (client)++) \
		if (drm_client_is_on(client, gpu))

/* To have opened the GPU is not to use it. */
static inline bool drm_client_is_user(const struct drm_client *client)
{
	return client->has_run || client->device_bytes.value > TOKEN_BYTES ||
	       client->host_bytes.value > TOKEN_BYTES;
}

/* Adds @client to its owner's entry on the snapshot's last GPU. NULL when that is full. */
struct usage *drm_client_charge(const struct drm_client *client, unsigned int details,
				struct snapshot *snapshot);
