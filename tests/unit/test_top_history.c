#include "cli/top/history.h"
#include "unit.h"

#define UNKNOWN (-1)

static void record(struct history *history, struct snapshot *machine, int first, int second)
{
	machine->gpus[0].utilization_percent = (struct reading){ first >= 0, (uint64_t)first };
	machine->gpus[1].utilization_percent = (struct reading){ second >= 0, (uint64_t)second };
	machine->taken_ns += SEC;
	history_record(history, machine, 1);
}

static int use_at(const struct history *history, const char *gpus, unsigned int age)
{
	struct reading percent = history_at(history, set_of(gpus), METRIC_USE, age);

	return percent.known ? (int)percent.value : UNKNOWN;
}

static void what_was_not_seen_is_unknown_and_not_zero(void **state)
{
	scoped_free struct history *history = calloc(1, sizeof(*history));
	struct snapshot *machine = machine_with(2, 0);

	record(history, machine, 0, 250);
	history_skip(history, 1);
	record(history, machine, 80, UNKNOWN);
	assert_int_equal(use_at(history, "0,1", 0), 80);
	assert_int_equal(use_at(history, "0,1", 1), UNKNOWN);
	assert_int_equal(use_at(history, "0,1", 2), 50);
	assert_int_equal(use_at(history, "0", 2), 0);
	assert_int_equal(use_at(history, "0", 3), UNKNOWN);
}

static void it_keeps_only_the_latest_of_a_long_time(void **state)
{
	scoped_free struct history *history = calloc(1, sizeof(*history));
	struct snapshot *machine = machine_with(2, 0);

	machine->incident_count = 1;
	for (int i = 0; i < 2000; i++)
		record(history, machine, i % 100, 0);
	assert_int_equal(use_at(history, "0", HISTORY_POINTS - 1), (2000 - HISTORY_POINTS) % 100);
	assert_int_equal(use_at(history, "0", HISTORY_POINTS), UNKNOWN);
	assert_int_equal(history->incident_count, HISTORY_INCIDENTS);
	assert_int_equal(history->incidents[0].at_ns, machine->taken_ns);
	history_skip(history, UINT32_MAX);
	assert_int_equal(use_at(history, "0", 7), UNKNOWN);
}

static void another_gpu_at_the_same_index_starts_afresh(void **state)
{
	scoped_free struct history *history = calloc(1, sizeof(*history));
	struct snapshot *machine = machine_with(2, 0);

	record(history, machine, 30, 30);
	text_set(machine->gpus[0].is.id, "another");
	text_set(machine->gpus[1].is.id, "");
	record(history, machine, 40, UNKNOWN);
	assert_int_equal(use_at(history, "0", 1), UNKNOWN);
	assert_int_equal(use_at(history, "1", 1), 30);
}

static void a_lease_is_idle_only_by_what_was_seen_of_all_its_gpus(void **state)
{
	scoped_free struct history *history = calloc(1, sizeof(*history));
	struct snapshot *machine = machine_with(2, 0);
	struct posting lease = { .claim = { "new", CLAIM_HELD, .gpus = set_of("0") } };

	snapshot_note_usage(machine, 1, 42);
	for (unsigned int i = 0; i < IDLE_SAMPLES; i++) {
		assert_false(history_idle_ns(history, set_of("0")).known);
		record(history, machine, 0, UNKNOWN);
	}
	assert_int_equal(history_idle_ns(history, set_of("0")).value, (IDLE_SAMPLES - 1) * SEC);
	assert_false(history_idle_ns(history, set_of("0,1")).known);
	assert_false(history_idle_ns(history, (struct gpu_set){ 0 }).known);

	history_note_holders(history, &(struct board){ &lease, 1 });
	assert_false(history_idle_ns(history, set_of("0")).known);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(what_was_not_seen_is_unknown_and_not_zero),
		cmocka_unit_test(it_keeps_only_the_latest_of_a_long_time),
		cmocka_unit_test(another_gpu_at_the_same_index_starts_afresh),
		cmocka_unit_test(a_lease_is_idle_only_by_what_was_seen_of_all_its_gpus),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
