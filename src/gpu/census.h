/*
 * Matches the pids that drivers list with processes. A pid may be the host's while we are in a
 * container, and may stay listed after its process has died, so this is never taken for granted.
 */
#pragma once

#include "base/clock.h"
#include "gpu/snapshot.h"
#include "proc/container.h"
#include "proc/crew.h"
#include "proc/identity.h"
#include "proc/tree.h"

/* Longer than any GPU goes unsampled, and far shorter than pids take to come round. */
#define CENSUS_MEMORY_NS (3 * SEC)

enum tenant_match {
	TENANT_UNMATCHED, /* The pid tells us nothing. */
	TENANT_HIDDEN,	  /* Another user's process, which /proc does not show us. */
	TENANT_KNOWN,
};

/* A process on a GPU. It is remembered while it is listed, even after its death. */
struct tenant {
	pid_t pid;
	enum tenant_match match;
	struct identity is;
	struct process_ref ref;
	struct process_list lineage; /* Itself and its ancestors when we first saw it. */
	struct containers containers;
	struct gpu_set gpus, former_gpus; /* Where it is listed, and was before the last update. */
	struct crew crew;
	bool crew_pending; /* It could not be read yet. */
	bool vacated;	   /* The pid has been listed with no process behind it. */
	int64_t gone_ns;   /* Since when we have found it ended or missing; 0 if it is alive. */
	int64_t met_ns, checked_ns, listed_ns;
};

struct census {
	struct tenant *tenants;
	size_t count;
	bool in_container;
	bool starved; /* The last update left one unmatched for want of memory or descriptors. */
	/* A crew costs an environment for each ancestor, and containers a file for each process. */
	bool skips_crews, skips_containers;
};

void census_init(struct census *census);
void census_clear(struct census *census);

/* Takes in a new snapshot. Returns whether it learnt who a process is, or saw one come to a GPU. */
bool census_update(struct census *census, const struct snapshot *snapshot);

/* Never NULL. Valid until the next update. */
const struct tenant *census_find(const struct census *census, pid_t pid);

/* Whether the pids of @gpu's driver mean nothing here. */
static inline bool census_is_foreign(const struct census *census, const struct gpu *gpu)
{
	return census->in_container && gpu->host_pids;
}

/* Whether @tenant is beyond doubt the process that uses @gpu, as it must be to get a signal. */
bool census_is_certain(const struct census *census, const struct gpu *gpu,
		       const struct tenant *tenant);

/* Asks /proc afresh. False if we never knew it, or cannot tell. */
bool tenant_has_died(const struct tenant *tenant);

static inline bool tenant_descends_from(const struct tenant *tenant, struct process_ref ancestor)
{
	return process_list_has(&tenant->lineage, ancestor);
}
