/* Changes to an environment, gathered apart from making them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Zeroed, it is empty. */
struct variables {
	char **entries; /* "NAME=value", or "NAME" to unset it. */
	size_t count;
	bool incomplete; /* Memory ran out. */
};

/* Replaces an earlier entry for @name. A NULL @value unsets it. */
void variables_set(struct variables *variables, const char *name, const char *value);
void variables_clear(struct variables *variables);

/* Makes the changes in this process. */
int variables_apply(const struct variables *variables);
