#include "base/pace.h"
#include "unit.h"

static void costs_add_up_and_rest_earns_no_credit(void **state)
{
	struct pace pace = { 0 };

	pace_charge(&pace, 10 * SEC, MSEC, 100);
	pace_charge(&pace, 10 * SEC, 2 * MSEC, 100);
	assert_int_equal(pace.spent_until_ns, 10 * SEC + 300 * MSEC);
	pace_charge(&pace, 60 * SEC, MSEC, 100);
	assert_int_equal(pace.spent_until_ns, 60 * SEC + 100 * MSEC);
}

static void check_rest(int64_t cost_ns, int64_t least_ns, int64_t rest_ns)
{
	struct pace pace = { 0 };
	int64_t before_ns = clock_now_ns();
	int64_t again_ns = pace_finish(&pace, pace_start_ns() - cost_ns, least_ns);

	assert_in_range(again_ns, before_ns + rest_ns, clock_now_ns() + rest_ns);
}

static void cheap_work_rests_as_asked_and_dear_work_for_a_second(void **state)
{
	check_rest(MSEC, 10 * MSEC, 10 * MSEC);
	check_rest(10 * SEC, 10 * MSEC, SEC);
	check_rest(10 * SEC, 3 * SEC, 3 * SEC);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(costs_add_up_and_rest_earns_no_credit),
		cmocka_unit_test(cheap_work_rests_as_asked_and_dear_work_for_a_second),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
