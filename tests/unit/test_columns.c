#include "base/columns.h"
#include "unit.h"

static void text_is_cut_between_characters_and_filled_to_the_column(void **state)
{
	static const struct {
		const char *string;
		size_t columns;
		const char *padded;
	} rows[] = {
		{ "abc", 5, "abc  " },
		{ "abcde", 5, "abcde" },
		{ "abcdef", 5, "ab..." },
		{ "abcdef", 2, "ab" },
		{ "abc", 0, "" },
		{ "\u00e9t\u00e9", 4, "\u00e9t\u00e9 " },
		{ "\u8a13\u7df4\u8a13\u7df4", 6, "\u8a13... " },
		{ "a\n\xff", 10, "a\\x0a\\xff " },
	};

	row_foreach(row, rows) {
		char buffer[64];
		struct text text = TEXT(buffer);

		text_add_padded(&text, row->string, row->columns);
		check_text(row->string, buffer, row->padded);
		check_int(row->string, columns_of(buffer), row->columns);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(text_is_cut_between_characters_and_filled_to_the_column),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
