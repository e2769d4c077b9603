/* The rows that the cursor moves through: the model, filtered and put in order. */
#pragma once

#include "cli/top/model.h"

#define FILTER_MAX 96

enum pane {
	PANE_GPUS,
	PANE_JOBS,
	PANE_QUEUE,
	PANE_COUNT,
};

enum order {
	ORDER_GPU,
	ORDER_MEMORY,
	ORDER_USE,
	ORDER_CPU,
	ORDER_AGE,
	ORDER_PID,
	ORDER_USER,
	ORDER_COUNT,
};

struct query {
	char filter[FILTER_MAX]; /* Words that all have to match. */
	enum order order;
	bool reversed;
};

/* A GPU if it has no job, a job's heading or a waiter if it has no task, and otherwise a task. */
struct row {
	unsigned int gpu;
	const struct job *job;
	const struct task *task;
	bool last; /* Of its job's tasks, or of its parent's instances. */
};

/* Tells a row from all others, in this listing and in later ones. */
struct row_key {
	char text[64];
};

struct listing {
	struct row *rows;
	int count;
	int starts[PANE_COUNT + 1];
};

/* Replaces what @listing holds. */
int listing_build(struct listing *listing, const struct model *model, const struct query *query);
void listing_clear(struct listing *listing);

static inline int listing_size(const struct listing *listing, enum pane pane)
{
	return listing->starts[pane + 1] - listing->starts[pane];
}

enum pane listing_pane_of(const struct listing *listing, int index);

/* The index of the row with this key, or -ENOENT. */
int listing_find(const struct listing *listing, const struct row_key *key);

struct row_key row_key_of(const struct row *row);

/* Those that it is, uses, holds or wants. */
struct gpu_set row_gpus(const struct row *row);

const char *order_name(enum order order);

/* Whether the largest come first. */
bool query_descends(const struct query *query);
