#include "gpu/set.h"
#include "unit.h"

static void sets_combine_across_words(void **state)
{
	struct gpu_set a = set_of("0,63,64,255"), b = set_of("1,64,128,255");

	assert_string_equal(set_text(gpu_set_or(a, b)).text, "0,1,63,64,128,255");
	assert_string_equal(set_text(gpu_set_and(a, b)).text, "64,255");
	assert_string_equal(set_text(gpu_set_minus(a, b)).text, "0,63");
	assert_true(gpu_set_overlap(a, b));
	assert_false(gpu_set_overlap(a, set_of("128")));
	assert_true(gpu_set_within(set_of("64"), a));
	assert_false(gpu_set_within(a, b));
	assert_true(gpu_set_equal(a, a));
	assert_false(gpu_set_equal(set_of("64"), a));
}

static void the_first_so_many_are_counted_from_zero(void **state)
{
	for (unsigned int count = 0; count <= GPU_MAX; count++) {
		struct gpu_set set = gpu_set_first(count);

		assert_int_equal(gpu_set_count(set), count);
		assert_int_equal(gpu_list_from_set(set).count, count);
		assert_int_equal(gpu_set_next(set, count), GPU_MAX);
	}
}

static void three_or_more_in_a_row_are_described_as_a_range(void **state)
{
	static const struct {
		const char *members, *text;
	} rows[] = {
		{ "", "" },
		{ "3", "3" },
		{ "0,1", "0,1" },
		{ "0,1,2,5", "0-2,5" },
		{ "62,63,64,253,254,255", "62-64,253-255" },
	};
	char buffer[64];

	row_foreach(row, rows) {
		struct text text = TEXT(buffer);

		gpu_set_describe(set_of(row->members), &text);
		check_text(row->members, buffer, row->text);
	}
}

static void a_list_made_from_a_set_ascends(void **state)
{
	assert_string_equal(list_text(gpu_list_from_set(set_of("200,3,70,3"))).text, "3,70,200");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sets_combine_across_words),
		cmocka_unit_test(the_first_so_many_are_counted_from_zero),
		cmocka_unit_test(three_or_more_in_a_row_are_described_as_a_range),
		cmocka_unit_test(a_list_made_from_a_set_ascends),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
