/* Where an event goes as it happens: the record, the file of --events, and standard error. */
#pragma once

#include "job/output.h"
#include "job/record.h"

struct journal {
	struct record *record;
	const struct output *events;
	unsigned int lines_said[EVENT_KIND_COUNT];
	bool write_failed;
	bool patient; /* Nothing is being guarded any more, so lines may wait for their reader. */
};

/* Returns the record's copy, which a visit keeps up to date; NULL if the record is full. */
struct event *journal_add(struct journal *journal, const struct event *event);

/* An event for each of @gpus, which are leased, and one line for them all. */
void journal_add_for_gpus(struct journal *journal, enum event_kind kind, struct gpu_set gpus,
			  const char *reason);
