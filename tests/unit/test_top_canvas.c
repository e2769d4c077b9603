#include <locale.h>

#include "cli/top/chart.h"
#include "cli/top/layout.h"
#include "unit.h"

static struct pen pen_on(struct canvas *canvas, int width)
{
	assert_int_equal(canvas_reset(canvas, width, 1), 0);
	return pen_at(canvas, (struct area){ 0, 0, width, 1 }, 0);
}

static struct label line_of(const struct canvas *canvas)
{
	struct label line;
	struct text text = TEXT(line.text);

	for (int x = 0; x < canvas->width; x++)
		text_add(&text, "%s", canvas_at(canvas, x, 0)->glyph);
	return line;
}

static void need_unicode(void)
{
	if (!setlocale(LC_CTYPE, "C.UTF-8"))
		skip();
}

static void any_text_is_inert_and_keeps_to_its_columns(void **state)
{
	static const struct {
		const char *input, *unicode, *ascii;
	} table[] = {
		{ "123456", "123456|", "123456|" },    { "1234567", "12345…|", "12345~|" },
		{ "\033[0m", "\\x1b[…|", "\\x1b[~|" }, { "a\nb", "a\\x0ab|", "a\\x0ab|" },
		{ "abc\xff", "abc…  |", "abc~  |" },   { "日本語", "日本語|", "???   |" },
		{ "日本語x", "日本 …|", "???x  |" },   { "e\u0301\u200d", "e     |", "e??   |" },
	};

	need_unicode();
	row_foreach(row, table) {
		for (int unicode = 0; unicode < 2; unicode++) {
			scoped(canvas_clear) struct canvas canvas = { .unicode = unicode };
			struct pen pen = pen_on(&canvas, 7), cell = pen_take(&pen, 6);

			pen_print(&pen, INK_PLAIN, "|");
			pen_print(&cell, INK_PLAIN, "%s", row->input);
			check_text(row->input, line_of(&canvas).text,
				   unicode ? row->unicode : row->ascii);
		}
	}
}

static void writing_over_half_a_wide_character_removes_it(void **state)
{
	need_unicode();

	scoped(canvas_clear) struct canvas canvas = { .unicode = true };
	struct pen pen = pen_on(&canvas, 4), over = pen;

	pen_print(&pen, INK_PLAIN, "日本");
	pen_take(&over, 1);
	pen_print(&over, INK_PLAIN, "ab");
	assert_string_equal(line_of(&canvas).text, " ab ");
}

static void a_bar_tells_unknown_from_zero_and_nearly_from_quite(void **state)
{
	static const struct {
		struct reading percent;
		const char *bar;
	} table[] = {
		{ { false, 0 }, "    " }, { { true, 0 }, "...." },  { { true, 1 }, "=..." },
		{ { true, 50 }, "##.." }, { { true, 99 }, "###=" }, { { true, 100 }, "####" },
	};

	row_foreach(row, table) {
		scoped(canvas_clear) struct canvas canvas = { 0 };
		struct pen pen = pen_on(&canvas, 4);

		chart_bar(&pen, INK_USE, row->percent);
		check_text(row->bar, line_of(&canvas).text, row->bar);
	}
}

static void the_parts_fill_a_screen_of_any_height(void **state)
{
	static const struct contents table[] = {
		{ 0 }, { 1, 0, 0, 0, true }, { 8, 1, 12, 2, true }, { 64, 4, 900, 200, true }
	};

	row_foreach(row, table) {
		for (int height = 0; height < 120; height++) {
			struct layout layout = layout_plan(80, height, row);

			assert_int_equal(layout.footer.y + layout.footer.height, height);
			assert_true(layout.jobs.height >= (height >= 10 ? 3 : 0));
			assert_true(layout.gpus.height >= (height >= 2 && !row->notices));
		}
	}
}

static void gpus_go_side_by_side_only_when_they_must(void **state)
{
	assert_int_equal(layout_plan(80, 24, &(struct contents){ 8, .waiters = 9 }).strips, 1);
	assert_int_equal(layout_plan(80, 24, &(struct contents){ 16 }).strips, 2);
	assert_int_equal(layout_plan(80, 24, &(struct contents){ 64 }).strips, 3);
	assert_int_equal(layout_plan(80, 120, &(struct contents){ 64 }).strips, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_text_is_inert_and_keeps_to_its_columns),
		cmocka_unit_test(writing_over_half_a_wide_character_removes_it),
		cmocka_unit_test(a_bar_tells_unknown_from_zero_and_nearly_from_quite),
		cmocka_unit_test(the_parts_fill_a_screen_of_any_height),
		cmocka_unit_test(gpus_go_side_by_side_only_when_they_must),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
