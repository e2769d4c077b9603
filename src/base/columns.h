/* How wide text is on a terminal, whatever our own locale says. */
#pragma once

#include "base/text.h"

/* For valid UTF-8 with no controls, as text_add_inert() leaves it. */
size_t columns_of(const char *inert);

/* The length in bytes of the longest start of it that fits @columns. */
size_t columns_fit(const char *inert, size_t columns);

/* Adds @string, made inert and cut with "..." to at most @columns. Returns its width. */
size_t text_add_fitted(struct text *text, const char *string, size_t columns);

/* The same, filled with spaces to exactly @columns. */
void text_add_padded(struct text *text, const char *string, size_t columns);
