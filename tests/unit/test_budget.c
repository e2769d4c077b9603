#include "base/clock.h"
#include "job/budget.h"
#include "unit.h"

#define CHEAP_NS (MSEC / 10)

/* Samples every 2 ms, or as soon as it can afford to. Returns how many fit into @span_ns. */
static int64_t samples_within(struct budget *budget, int64_t *now_ns, int64_t span_ns,
			      int64_t cost_ns)
{
	int64_t count = 0;

	for (int64_t end_ns = *now_ns + span_ns; *now_ns < end_ns; count++) {
		budget_charge(budget, *now_ns, cost_ns);
		*now_ns = later(*now_ns + 2 * MSEC, budget_ready_ns(budget));
	}
	return count;
}

static void a_few_slow_calls_do_not_end_a_burst(void **state)
{
	struct budget budget = { 0 };
	int64_t now_ns = SEC;

	assert_int_equal(samples_within(&budget, &now_ns, 50 * MSEC, CHEAP_NS), 25);
	assert_int_equal(samples_within(&budget, &now_ns, 6 * MSEC, 64 * MSEC), 3);
	assert_int_equal(samples_within(&budget, &now_ns, 100 * MSEC, CHEAP_NS), 50);
}

static void a_driver_that_is_always_slow_gets_two_percent(void **state)
{
	struct budget budget = { 0 };
	int64_t now_ns = SEC;

	samples_within(&budget, &now_ns, 5 * SEC, 4 * MSEC);
	assert_in_range(4 * samples_within(&budget, &now_ns, 100 * SEC, 4 * MSEC), 1950, 2000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_few_slow_calls_do_not_end_a_burst),
		cmocka_unit_test(a_driver_that_is_always_slow_gets_two_percent),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
