/* The files of --report and --events. They are tried at once, and not after a week's run. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/error.h"

enum output_manner {
	OUTPUT_REPLACED, /* Written whole, so that no reader sees half of it. */
	OUTPUT_APPENDED,
};

struct output {
	char path[PATH_MAX]; /* Empty if the user asked for none. */
	int fd;		     /* Negative if each write replaces the file. */
	bool owned;	     /* A regular file that is ours to empty. */
};

#define OUTPUT_NONE ((struct output){ .fd = -1 })

/* Expands %h, %r, %i and a leading ~. */
int output_expand(const char *pattern, const char *lease_id, char ret[PATH_MAX]);

/* Expands @pattern, which may be NULL. Destroys nothing yet. */
int output_open(const char *pattern, const char *lease_id, enum output_manner manner,
		struct error *error, struct output *ret);
void output_close(struct output *output);

/* Drops what an earlier run left in it. */
void output_empty(const struct output *output);

int output_replace(const struct output *output, const char *content);

/* Fails with EAGAIN rather than wait for the reader of a pipe. */
int output_append(const struct output *output, const char *line);
