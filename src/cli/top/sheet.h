/* A box of labelled lines, in front of all else. */
#pragma once

#include "cli/top/canvas.h"

#define SHEET_ENTRIES 32

struct sheet {
	char title[128];
	const char *keys; /* What the user can press now. */
	int count;
	struct sheet_entry {
		const char *label;
		unsigned int style;
		char text[640];
	} entries[SHEET_ENTRIES];
};

/* A long text is wrapped. */
void sheet_add(struct sheet *sheet, const char *label, unsigned int style, const char *format, ...)
	__attribute__((format(printf, 4, 5)));

void sheet_draw(const struct sheet *sheet, struct canvas *canvas);
