/* How busy a DRM client keeps the GPU, from one reading of its counters to the next. */
#pragma once

#include "base/clock.h"
#include "gpu/drm_fdinfo.h"

/* Over less than this, a share says more about the scheduler than about the client. */
#define DRM_LOAD_WINDOW_NS (50 * MSEC)

/* The highest values that an engine's counters have had. */
struct drm_peak {
	char name[DRM_NAME_MAX];
	uint64_t busy_ns, cycles;
	struct reading total_cycles;
};

/* Zeroed, it has had no reading. */
struct drm_load {
	struct reading percent, media_percent; /* Each of the busiest group of engines. */
	unsigned int windows;		       /* How many have begun, counting up to two. */
	int64_t since_ns;
	unsigned int peak_count;
	struct drm_peak peaks[DRM_ENGINE_MAX];
};

/* Takes in a reading. One that comes too soon after the last leaves the figures as they are. */
void drm_load_update(struct drm_load *load, const struct drm_stats *stats, int64_t now_ns);

/* Whether the figures are unknown only for want of a second reading. */
static inline bool drm_load_pending(const struct drm_load *load)
{
	return load->windows < 2 && !load->percent.known;
}
