/* The peak and the mean of a reading over a run of any length. */
#pragma once

#include "base/quantity.h"

/* Zeroed, it is unknown. */
struct series {
	struct reading peak;
	int64_t read_ns;
	double sum, span_ns;
};

/* Each reading stands for the time since the one before. */
static inline void series_add(struct series *series, int64_t now_ns, struct reading reading)
{
	if (!reading.known)
		return;

	double span_ns = 1 + (double)(now_ns - (series->read_ns ?: now_ns));

	reading_raise(&series->peak, reading);
	series->sum += (double)reading.value * span_ns;
	series->span_ns += span_ns;
	series->read_ns = now_ns;
}

/* Times @scale, and rounded. */
static inline struct reading series_mean(const struct series *series, double scale)
{
	if (!series->peak.known)
		return series->peak;
	return reading_of((uint64_t)(scale * series->sum / series->span_ns + 0.5));
}
