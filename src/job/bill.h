/* What a run has used. It is of one size however long the run is, and makes no system call. */
#pragma once

#include <sys/resource.h>

#include "gpu/census.h"
#include "job/series.h"
#include "job/timeline.h"

#define BILL_ITEMS_MAX 256U

/* A whole GPU, whoever used it. */
struct gpu_account {
	struct gpu_identity is;
	struct series memory_bytes, utilization_percent, power_mw;
	struct reading total_bytes, peak_gtt_bytes, peak_temperature_c;
	struct reading last_energy_mj, energy_mj;
	struct series throttled; /* Of 0 and 1. */
	struct reading throttles;
	struct reading fault_count;
	bool used; /* By the job. */
};

/* One process of the job on one GPU. */
struct bill_item {
	unsigned int gpu;
	struct process_ref process;
	char name[PROCESS_NAME_MAX];
	int64_t first_ns, last_ns;
	struct series memory_bytes, utilization_percent;
	struct reading peak_gtt_bytes;
};

struct bill {
	struct bill_item items[BILL_ITEMS_MAX];
	size_t item_count, items_replaced;
	size_t crowd, largest_crowd; /* Of those for which there was no room. */
	int64_t crowd_ns;
	bool saw_unattributed; /* Even for a moment: it may have been the job. */

	struct reading user_us, system_us, peak_rss_bytes;
	struct reading peak_shm_bytes, shm_size_bytes;
	struct timeline timeline;
};

void account_add(struct gpu_account *account, int64_t now_ns, const struct gpu *gpu);

/* From the GPU's counter, or else from its power over @ran_ns. */
struct reading account_energy_mj(const struct gpu_account *account, int64_t ran_ns);

/* When the bill is full, a newcomer takes the place of the least of those that have left. */
void bill_add_usage(struct bill *bill, int64_t now_ns, const struct usage *usage,
		    const struct tenant *tenant);

/* For a process that we have reaped, with all that it had reaped. */
void bill_add_child(struct bill *bill, const struct rusage *usage);
