/*
 * A screenful of characters, and pens that write within one stretch of one line. Whatever a pen is
 * given comes out inert, and in characters that the terminal has.
 */
#pragma once

#include <stdbool.h>

/* A style is one ink and any of the flags. */
enum {
	INK_PLAIN,
	INK_FAINT,
	INK_ACCENT,
	INK_GOOD,
	INK_DOUBT,
	INK_ALARM,
	INK_USE,
	INK_MEMORY,
	INK_COUNT,

	STYLE_INK = 0x0f,
	STYLE_BOLD = 0x10,
	STYLE_REVERSE = 0x20,
};

struct cell {
	char glyph[5]; /* UTF-8. Empty in the right half of a wide character. */
	unsigned char style;
};

struct canvas {
	int width, height;
	bool unicode; /* The locale is UTF-8; if not, every glyph is ASCII. */
	struct cell *cells;
};

struct area {
	int x, y, width, height;
};

struct pen {
	struct canvas *canvas;
	int x, y, end;
};

/* Leaves it blank and of that size. */
int canvas_reset(struct canvas *canvas, int width, int height);
void canvas_clear(struct canvas *canvas);

static inline struct cell *canvas_at(const struct canvas *canvas, int x, int y)
{
	return &canvas->cells[y * canvas->width + x];
}

/* The columns that @string would take. */
int canvas_measure(struct canvas *canvas, const char *string);

/* For a @line that @area lacks, the pen moves as usual and leaves no mark. */
struct pen pen_at(struct canvas *canvas, struct area area, int line);

static inline int smaller(int a, int b)
{
	return a < b ? a : b;
}

static inline int larger(int a, int b)
{
	return a > b ? a : b;
}

static inline int pen_room(const struct pen *pen)
{
	return larger(pen->end - pen->x, 0);
}

/* Hands the next @columns over to a new pen. */
struct pen pen_take(struct pen *pen, int columns);

/* Writes as much as fits, and returns the rest. */
const char *pen_flow(struct pen *pen, unsigned int style, const char *string);

/* Ends with an ellipsis if not all fits. */
void pen_print(struct pen *pen, unsigned int style, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Writes at the far end, which moves closer. */
void pen_print_right(struct pen *pen, unsigned int style, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

void pen_fill(struct pen *pen, unsigned int style, const char *glyph);

/* Restyles what lies ahead of @pen. */
void pen_highlight(struct pen pen);
