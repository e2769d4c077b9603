#include "base/error.h"
#include "base/text.h"
#include "unit.h"

#define EURO "\xe2\x82\xac"
#define SMILE "\xf0\x9f\x99\x82"

static void nothing_that_steers_a_terminal_gets_through(void **state)
{
	static const struct {
		const char *what, *raw, *shown;
	} rows[] = {
		{ "plain", "python 100%s", "python 100%s" },
		{ "valid UTF-8", "\xc3\xa9" EURO SMILE, "\xc3\xa9" EURO SMILE },
		{ "escape", "\x1b[2J", "\\x1b[2J" },
		{ "line controls", "x\r\ny\tz\x7f", "x\\x0d\\x0ay\\x09z\\x7f" },
		{ "C1 control", "\xc2\x9b", "\\xc2\\x9b" },
		{ "raw C1 control", "\x9b", "\\x9b" },
		{ "line separator", "\xe2\x80\xa8", "\\xe2\\x80\\xa8" },
		{ "override", "\xe2\x80\xae\xe2\x80\xac", "\\xe2\\x80\\xae\\xe2\\x80\\xac" },
		{ "isolate", "\xe2\x81\xa7\xe2\x81\xa9", "\\xe2\\x81\\xa7\\xe2\\x81\\xa9" },
		{ "overlong escape", "\xc0\x9b", "\\xc0\\x9b" },
		{ "surrogate", "\xed\xa0\x80", "\\xed\\xa0\\x80" },
		{ "beyond Unicode", "\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80" },
		{ "cut short", "x\xe2\x82", "x\\xe2\\x82" },
	};
	char buffer[64];

	row_foreach(row, rows) {
		struct text text = TEXT(buffer);

		text_add_inert(&text, row->raw);
		check_text(row->what, buffer, row->shown);
	}
}

static void inert_text_is_cut_between_characters(void **state)
{
	char buffer[8];
	struct text text = TEXT(buffer);

	text_add_inert(&text, "\x01\x02");
	assert_string_equal(buffer, "\\x01");

	text = TEXT(buffer);
	text_add_inert(&text, SMILE SMILE);
	assert_string_equal(buffer, SMILE);
}

static void what_does_not_fit_is_dropped(void **state)
{
	char buffer[6];
	struct text text = TEXT(buffer);

	text_add(&text, "%d", 123);
	text_add(&text, "%d", 456);
	text_add(&text, "more");
	assert_string_equal(buffer, "12345");
	assert_int_equal(text.length, 5);
}

static void a_separator_comes_only_between_items(void **state)
{
	char buffer[16];
	struct text text = TEXT(buffer);

	for (int i = 0; i < 2; i++) {
		text_separate(&text, ", ");
		text_add(&text, "%d", i);
	}
	assert_string_equal(buffer, "0, 1");
}

static void a_copy_never_splits_a_character(void **state)
{
	static const char *const by_size[] = { "", "x", "x", "x", "x", "x" SMILE, "x" SMILE "y" };
	char buffer[8];

	for (size_t i = 0; i < ARRAY_SIZE(by_size); i++) {
		text_copy(buffer, i + 1, "x" SMILE "y");
		assert_string_equal(buffer, by_size[i]);
	}
}

static void trimming_leaves_inner_spaces(void **state)
{
	char padded[] = " \ta b\n", blank[] = "  ";

	assert_string_equal(text_trim(padded), "a b");
	assert_string_equal(text_trim(blank), "");
}

static void a_prefix_minds_letter_case_unless_told(void **state)
{
	assert_string_equal(text_after("GPU-1", "GPU-"), "1");
	assert_null(text_after("gpu-1", "GPU-"));
	assert_null(text_after("GPU", "GPU-"));
	assert_string_equal(text_after_nocase("gpu-1", "GPU-"), "1");
}

static void an_error_may_quote_the_one_that_it_replaces(void **state)
{
	struct error error = { "no such file" };

	assert_int_equal(error_set(&error, -ENOENT, "cannot start: %s", error.text), -ENOENT);
	assert_string_equal(error.text, "cannot start: no such file");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(nothing_that_steers_a_terminal_gets_through),
		cmocka_unit_test(inert_text_is_cut_between_characters),
		cmocka_unit_test(what_does_not_fit_is_dropped),
		cmocka_unit_test(a_separator_comes_only_between_items),
		cmocka_unit_test(a_copy_never_splits_a_character),
		cmocka_unit_test(trimming_leaves_inner_spaces),
		cmocka_unit_test(a_prefix_minds_letter_case_unless_told),
		cmocka_unit_test(an_error_may_quote_the_one_that_it_replaces),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
