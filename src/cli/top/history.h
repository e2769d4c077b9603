/* What top remembers of earlier snapshots, in memory of a fixed size. */
#pragma once

#include "lock/board.h"

#define HISTORY_POINTS 512U
#define HISTORY_INCIDENTS 16U

/* Shorter pauses are part of any job's work. */
#define IDLE_SAMPLES 10U

enum metric {
	METRIC_USE,
	METRIC_MEMORY,
	METRIC_COUNT,
};

struct trail {
	char id[GPU_ID_MAX];
	uint8_t points[METRIC_COUNT][HISTORY_POINTS]; /* Per cent plus one; 0 is unknown. */
	char lease[CLAIM_ID_MAX]; /* A new holder does not answer for earlier idleness. */
	uint64_t quiet_samples;
	int64_t quiet_since_ns;
};

struct past_incident {
	struct incident incident;
	int64_t at_ns;
};

/* Zeroed, it is empty. */
struct history {
	uint64_t length;
	int64_t latest_ns;
	unsigned int gpu_count, incident_count;
	struct past_incident incidents[HISTORY_INCIDENTS]; /* The latest first. */
	struct trail trails[GPU_MAX];
};

/* In per cent, at most 100. */
struct reading metric_of(const struct gpu *gpu, enum metric metric);

/* A snapshot that was slow to come stands for several @points. */
void history_record(struct history *history, const struct snapshot *snapshot, uint64_t points);

/* Tells it who holds the GPUs now. */
void history_note_holders(struct history *history, const struct board *board);

/* Adds @points at which nothing was seen. */
void history_skip(struct history *history, uint64_t points);

/* The mean of those @gpus that had a reading @age points before the latest. */
struct reading history_at(const struct history *history, struct gpu_set gpus, enum metric metric,
			  unsigned int age);

/* For how long all of @gpus have been seen to do nothing; unknown unless they are idle. */
struct reading history_idle_ns(const struct history *history, struct gpu_set gpus);
