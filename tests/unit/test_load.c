#include "base/clock.h"
#include "job/load.h"
#include "unit.h"

/* Each digit is a reading, in tens of percent, 200 ms after the last. Returns which one tells. */
static int first_verdict(const char *readings)
{
	struct load load = { 0 };

	for (int i = 0; readings[i]; i++)
		if (load_add(&load, 10 * SEC + 200 * MSEC * i, 10 * (uint64_t)(readings[i] - '0')))
			return i;
	return -1;
}

static void work_takes_a_second_above_ten_percent(void **state)
{
	assert_int_equal(first_verdict("00222222"), 7);
	assert_int_equal(first_verdict("0099999000000000"), -1);
	assert_int_equal(first_verdict("1111111111111111"), -1);
}

static void work_may_be_missing_from_most_samples(void **state)
{
	assert_int_equal(first_verdict("9009009"), 6);
	assert_int_equal(first_verdict("900000009000000090000000"), -1);
}

static void light_bursts_neither_count_nor_hide_later_work(void **state)
{
	assert_int_equal(first_verdict("200002000020000200002"), -1);
	assert_int_equal(first_verdict("20000200002000020000222222"), 25);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(work_takes_a_second_above_ten_percent),
		cmocka_unit_test(work_may_be_missing_from_most_samples),
		cmocka_unit_test(light_bursts_neither_count_nor_hide_later_work),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
