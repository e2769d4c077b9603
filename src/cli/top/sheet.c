#include "cli/top/sheet.h"

#include <stdarg.h>
#include <stdio.h>

#define SHEET_COLUMNS 76
#define LABEL_COLUMNS 12

void sheet_add(struct sheet *sheet, const char *label, unsigned int style, const char *format, ...)
{
	va_list args;

	if (sheet->count == SHEET_ENTRIES)
		return;

	struct sheet_entry *entry = &sheet->entries[sheet->count++];

	entry->label = label;
	entry->style = style;
	va_start(args, format);
	vsnprintf(entry->text, sizeof(entry->text), format, args);
	va_end(args);
}

/* Returns how many lines they take, whatever the height of @area. */
static int draw_entries(const struct sheet *sheet, struct canvas *canvas, struct area area)
{
	int line = 0;

	for (const struct sheet_entry *entry = sheet->entries;
	     entry < sheet->entries + sheet->count; entry++) {
		const char *rest = entry->text, *before;

		do {
			struct pen pen = pen_at(canvas, area, line++);
			struct pen label = pen_take(&pen, smaller(LABEL_COLUMNS, area.width / 3));

			if (rest == entry->text)
				pen_print(&label, INK_ACCENT, "%s", entry->label);
			before = rest;
			rest = pen_flow(&pen, entry->style, rest);
		} while (*rest && rest != before);
	}
	return line;
}

static struct pen draw_sides(struct pen pen, const char *left, const char *right)
{
	pen_flow(&pen, INK_ACCENT, left);
	pen_print_right(&pen, INK_ACCENT, "%s", right);
	return pen;
}

void sheet_draw(const struct sheet *sheet, struct canvas *canvas)
{
	int width = smaller(SHEET_COLUMNS, canvas->width);
	int lines = draw_entries(sheet, canvas, (struct area){ .width = width - 4 });
	int height = smaller(lines + 2, canvas->height);
	struct area box = { (canvas->width - width) / 2, (canvas->height - height) / 2, width,
			    height };
	struct pen pen;

	for (int line = 0; line < height; line++) {
		pen = pen_at(canvas, (struct area){ box.x - 2, box.y, width + 4, height }, line);
		pen_fill(&pen, INK_PLAIN, " ");
		draw_sides(pen_at(canvas, box, line), "│", "│");
	}
	draw_entries(sheet, canvas, (struct area){ box.x + 2, box.y + 1, width - 4, height - 2 });

	pen = draw_sides(pen_at(canvas, box, height - 1), "╰─", "─╯");
	pen_print_right(&pen, INK_PLAIN, " %s ", sheet->keys);
	pen_fill(&pen, INK_ACCENT, "─");
	pen = draw_sides(pen_at(canvas, box, 0), "╭─", "─╮");
	pen_print(&pen, STYLE_BOLD, " %s ", sheet->title);
	pen_fill(&pen, INK_ACCENT, "─");
}
