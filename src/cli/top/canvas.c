#include "cli/top/canvas.h"

#include <limits.h>
#include <stdarg.h>
#include <string.h>
#include <wchar.h>

#include "base/scoped.h"
#include "base/text.h"

#define PRINT_BYTES 1024

static const struct cell blank = { " ", INK_PLAIN };

int canvas_reset(struct canvas *canvas, int width, int height)
{
	size_t count = (size_t)width * (size_t)height;
	struct cell *cells = reallocarray(canvas->cells, count ?: 1, sizeof(*cells));

	if (!cells)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++)
		cells[i] = blank;
	*canvas = (struct canvas){ width, height, canvas->unicode, cells };
	return 0;
}

void canvas_clear(struct canvas *canvas)
{
	free(take_ptr(&canvas->cells));
}

static const char *in_ascii(const char *glyph)
{
	static const char *const stand_ins[][2] = {
		{ "━", "#" }, { "╸", "=" }, { "┈", "." }, { "─", "-" }, { "│", "|" },
		{ "╭", "+" }, { "╮", "+" }, { "╰", "+" }, { "╯", "+" }, { "▁", "_" },
		{ "▂", "." }, { "▃", "." }, { "▄", ":" }, { "▅", ":" }, { "▆", "|" },
		{ "▇", "|" }, { "█", "#" }, { "▌", "*" }, { "▾", "v" }, { "▴", "^" },
		{ "·", "|" }, { "°", " " }, { "…", "~" }, { "├", "|" }, { "└", "`" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(stand_ins); i++)
		if (strcmp(glyph, stand_ins[i][0]) == 0)
			return stand_ins[i][1];
	return "?";
}

/* Returns its width by the C library's tables, since those are what ncurses goes by. */
static int shape(const struct canvas *canvas, struct cell *cell)
{
	wchar_t code;

	if (!cell->glyph[1])
		return 1;

	bool decoded = canvas->unicode && mbrtowc(&code, cell->glyph, strlen(cell->glyph),
						  &(mbstate_t){ 0 }) < sizeof(cell->glyph);
	int width = decoded ? wcwidth(code) : -1;

	if (width < 0)
		text_set(cell->glyph, in_ascii(cell->glyph));
	return width < 0 ? 1 : width;
}

static void put(struct canvas *canvas, int x, int y, struct cell cell, int width)
{
	if (y < 0 || y >= canvas->height || x < 0 || x + width > canvas->width)
		return;

	struct cell *at = canvas_at(canvas, x, y);

	/* Half a wide character is none. */
	if (!*at->glyph)
		at[-1] = blank;
	if (x + width < canvas->width && !*at[width].glyph)
		at[width] = blank;
	at[0] = cell;
	if (width > 1)
		at[1] = (struct cell){ "", cell.style };
}

/* Writes all of an @inert string, or moves the pen for none of it. */
static bool write_whole(struct pen *pen, unsigned int style, const char *inert)
{
	struct pen ahead = *pen;

	for (size_t length; *inert; inert += length) {
		struct cell cell = { .style = (unsigned char)style };

		length = text_character_length(inert);
		memcpy(cell.glyph, inert, length);

		int width = shape(pen->canvas, &cell);

		if (width > pen_room(&ahead))
			return false;
		/* Terminals disagree on what joiners and selectors do to the width. */
		if (width)
			put(pen->canvas, ahead.x, ahead.y, cell, width);
		ahead.x += width;
	}
	*pen = ahead;
	return true;
}

const char *pen_flow(struct pen *pen, unsigned int style, const char *string)
{
	for (size_t length; *string; string += length) {
		char character[5] = "", buffer[24];
		struct text inert = TEXT(buffer);

		length = text_character_length(string) ?: 1;
		memcpy(character, string, length);

		bool harmless = *character >= ' ' && *character <= '~';

		if (!harmless)
			text_add_inert(&inert, character);
		if (!write_whole(pen, style, harmless ? character : buffer))
			break;
	}
	return string;
}

int canvas_measure(struct canvas *canvas, const char *string)
{
	struct pen dry = { canvas, 0, -1, INT_MAX };

	pen_flow(&dry, INK_PLAIN, string);
	return dry.x;
}

struct pen pen_at(struct canvas *canvas, struct area area, int line)
{
	bool inside = line >= 0 && line < area.height;

	return (struct pen){ canvas, area.x, inside ? area.y + line : -1, area.x + area.width };
}

struct pen pen_take(struct pen *pen, int columns)
{
	struct pen part = *pen;

	pen->x = part.end = pen->x + smaller(larger(columns, 0), pen_room(pen));
	return part;
}

static void write_cut(struct pen *pen, unsigned int style, const char *string)
{
	int start = pen->x;

	if (!*pen_flow(pen, style, string) || start >= pen->end)
		return;
	pen->x = smaller(pen->x, pen->end - 1);
	pen_flow(pen, style, "…");
	pen_fill(pen, style, " ");
}

void pen_print(struct pen *pen, unsigned int style, const char *format, ...)
{
	char string[PRINT_BYTES];
	va_list args;

	va_start(args, format);
	vsnprintf(string, sizeof(string), format, args);
	va_end(args);
	write_cut(pen, style, string);
}

void pen_print_right(struct pen *pen, unsigned int style, const char *format, ...)
{
	char string[PRINT_BYTES];
	struct pen tail = *pen;
	va_list args;

	va_start(args, format);
	vsnprintf(string, sizeof(string), format, args);
	va_end(args);
	pen->end = tail.x = larger(pen->x, pen->end - canvas_measure(pen->canvas, string));
	write_cut(&tail, style, string);
}

void pen_fill(struct pen *pen, unsigned int style, const char *glyph)
{
	for (int left = pen_room(pen); left > 0; left--)
		write_whole(pen, style, glyph);
}

void pen_highlight(struct pen pen)
{
	if (pen.y < 0 || pen.y >= pen.canvas->height)
		return;
	for (int x = pen.x; x < smaller(pen.end, pen.canvas->width); x++)
		canvas_at(pen.canvas, x, pen.y)->style = INK_ACCENT | STYLE_REVERSE;
}
