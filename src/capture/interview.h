/*
 * Questions that may hang or kill whoever asks them. A child asks, and names each one first, so
 * that the parent knows which to blame. The next child takes up where the last one fell.
 */
#pragma once

#include "capture/format.h"

struct interview {
	const json_t *sheet; /* The answers so far. */
	int fd;
	unsigned int strikes;
	const char *last_fate;
};

typedef void interviewer(struct interview *interview, const void *data);

/* An object of answers by key. NULL if there is no memory or no process for it. */
json_t *interview_hold(interviewer *ask, const void *data, int64_t timeout_ns);

/* After two hangs or crashes on one topic, the rest of its questions are taken to end likewise. */
void interview_change_topic(struct interview *interview);

/* Whether to go ahead and find the answer to @key. */
bool interview_ask(struct interview *interview, const char *key);

/* The same for what each child has to do for itself, even if another has done it before. */
bool interview_ask_again(struct interview *interview, const char *key);

/* Takes over @answer. If that is NULL, the question is struck from the sheet. */
void interview_answer(struct interview *interview, const char *key, json_t *answer);
