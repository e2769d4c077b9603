/* Everyone's history, read from files that anyone may have planted. */
#pragma once

#include "base/error.h"
#include "history/entry.h"

struct history {
	int64_t since_wall_ns, until_wall_ns;
	struct entry *entries; /* Those that reach into that window, by their start. */
	size_t count;

	/* What was left out. */
	size_t damaged_lines, newer_lines, strange_files;
};

/* Creates nothing. The caller has set the window, and clears it even after a failure. */
int history_read(struct history *history, struct error *error);
void history_clear(struct history *history);
