/* Lines of "key = value" under "[section]", as people and their editors save them. */
#pragma once

#include <stddef.h>

#include "base/error.h"

/* Names come in lower case, with '-' for '_'. */
struct ini_entry {
	const char *section; /* Empty before the first. */
	const char *key;     /* NULL at the heading itself. */
	const char *value;   /* Trimmed, with no quotes or comment; NULL if the key stands alone. */
	unsigned int line;
};

/* The error need not name the line. */
typedef int ini_visitor(void *context, const struct ini_entry *entry, struct error *error);

/* Works in place on the @size bytes and the NUL after them. An error starts "@name:LINE: ". */
int ini_parse(char *content, size_t size, const char *name, ini_visitor *visit, void *context,
	      struct error *error);
