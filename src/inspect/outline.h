/* Which processes of a big tree are worth a row. */
#pragma once

#include "inspect/inspection.h"

#define OUTLINE_ROWS_MAX 40

struct outline_row {
	const struct subject *subject;
	size_t twins; /* If set, the row stands for so many siblings like the subject. */
};

struct outline {
	struct outline_row rows[OUTLINE_ROWS_MAX];
	size_t count;
	size_t left_out; /* Processes that no row shows or stands for. */
};

/* A tree that fits is shown whole. In others, siblings that are alike throughout are folded. */
void outline_draw(const struct subjects *subjects, struct outline *ret);
