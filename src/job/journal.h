/* Where an event goes as it happens: into the record, and to whoever listens. */
#pragma once

#include "job/record.h"

struct journal {
	struct record *record;
	void (*tell)(void *listener, const struct event *event);
	void *listener;
};

/* Returns the record's copy, which a visit keeps up to date; NULL if the record is full. */
struct event *journal_add(struct journal *journal, const struct event *event);

/* An event for each of @gpus, which are leased, and one line for them all. */
void journal_add_for_gpus(struct journal *journal, enum event_kind kind, struct gpu_set gpus,
			  const char *reason);
