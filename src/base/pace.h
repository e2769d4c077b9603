/* Keeps recurring work to a share of one core, and lets it run ahead after a rest. */
#pragma once

#include "base/clock.h"

/* Zeroed, it is unspent. */
struct pace {
	int64_t spent_until_ns;
};

/* Work that took @cost_ns has to be earned back over @factor times as long. */
static inline void pace_charge(struct pace *pace, int64_t now_ns, int64_t cost_ns, int64_t factor)
{
	pace->spent_until_ns = later(pace->spent_until_ns, now_ns) + factor * cost_ns;
}

static inline int64_t pace_start_ns(void)
{
	return clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
}

/*
 * Charges the work since pace_start_ns() to a hundredth of a core, with 50 ms in hand. Returns when
 * to work again: after @least_ns if that can be afforded, and after a second in any case.
 */
static inline int64_t pace_finish(struct pace *pace, int64_t start_ns, int64_t least_ns)
{
	int64_t now_ns = clock_now_ns();

	pace_charge(pace, now_ns, pace_start_ns() - start_ns, 100);
	pace->spent_until_ns = earlier(pace->spent_until_ns, now_ns + 6 * SEC);
	return later(now_ns + least_ns, pace->spent_until_ns - 5 * SEC);
}
