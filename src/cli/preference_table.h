/* The options that are preferences. What a job needs, and the files that it writes, are not. */
#pragma once

#include "cli/options.h"

struct preference {
	const char *name;
	unsigned int commands;
	/* For a switch or a list: what "no", an empty value or --no-NAME does. */
	void (*undo)(struct options *options);
	const char *rival; /* It sets the same thing. */
	/* Whether it is left out, since it could only spoil this command line. */
	bool (*is_unfit)(const struct options *options);
};

/* Ends with a zeroed entry. */
extern const struct preference preference_table[];

/* NULL if there is none. */
const struct preference *preference_find(const char *name);

/* Its bit in the options' @decided. */
static inline uint32_t preference_bit(const struct preference *preference)
{
	return preference ? UINT32_C(1) << (preference - preference_table) : 0;
}
