#include "base/spelling.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

#define WORD_MAX 32
#define TYPOS_MAX 2

static size_t least(size_t a, size_t b)
{
	return a < b ? a : b;
}

/* Levenshtein's, one row at a time. */
static size_t edit_distance(const char *typed, const char *word)
{
	size_t length = strnlen(word, WORD_MAX), row[WORD_MAX + 1];

	for (size_t at = 0; at <= length; at++)
		row[at] = at;
	for (; *typed; typed++) {
		size_t diagonal = row[0]++;

		for (size_t at = 1; at <= length; at++) {
			size_t replaced =
				diagonal + (tolower((unsigned char)*typed) != word[at - 1]);

			diagonal = row[at];
			row[at] = least(replaced, least(row[at], row[at - 1]) + 1);
		}
	}
	return row[length];
}

void spelling_consider(struct guess *guess, const char *typed, const char *word)
{
	size_t length = strlen(typed), distance = edit_distance(typed, word);

	if (length > TYPOS_MAX && text_after(word, typed))
		distance = least(distance, TYPOS_MAX);
	if (distance <= TYPOS_MAX && distance < length &&
	    (!guess->word || distance < guess->distance))
		*guess = (struct guess){ word, distance };
}
