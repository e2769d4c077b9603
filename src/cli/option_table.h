/* Every option: its name, its help, and what it makes of its value. */
#pragma once

#include "cli/options.h"

struct option_spec {
	const char *name;
	const char *value_name; /* NULL for a flag; "[=NAME]" if it may be left out. */
	unsigned int commands;
	/* The error need not name the option. */
	int (*take)(struct options *options, const char *value, struct error *error);
	const char *help;
	char letter;
};

/* Ends with a zeroed entry. */
extern const struct option_spec option_table[];

static inline bool option_needs_value(const struct option_spec *spec)
{
	return spec->value_name && *spec->value_name != '[';
}
