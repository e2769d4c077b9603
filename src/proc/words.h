/* The words of a command line, as far as they can be told without a shell. Nothing is expanded. */
#pragma once

#include <stddef.h>

/* Zeroed, it is empty. An empty word stands between two commands, and NULL after the last. */
struct words {
	char **items;
	size_t count;
};

void words_add_script(struct words *words, const char *script);

/* An argument that follows -c, -ec or the like is taken for a script. */
void words_add_command(struct words *words, char *const *command);
void words_clear(struct words *words);
