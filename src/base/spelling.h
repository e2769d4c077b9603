/* What a mistyped word was probably meant to be. */
#pragma once

#include <stddef.h>

/* Zeroed, it has no word yet. */
struct guess {
	const char *word;
	size_t distance;
};

/* Makes @word the guess if it is close to @typed, and closer than any before. */
void spelling_consider(struct guess *guess, const char *typed, const char *word);
