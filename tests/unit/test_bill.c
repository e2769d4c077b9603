#include "job/hints.h"
#include "unit.h"

#define DAY (86400 * SEC)
#define START_NS (5 * SEC)

static struct record *record_with(const char *gpus, int64_t ran_ns)
{
	struct record *record = record_new();

	assert_non_null(record);
	record->gpus = list_of(gpus);
	record->started_ns = START_NS;
	record->ended_ns = START_NS + ran_ns;
	return record;
}

static void see(struct record *record, int64_t at_ns, pid_t pid, unsigned int gpu, uint64_t bytes)
{
	struct usage usage = { .gpu = gpu, .pid = pid, .memory_bytes = reading_of(bytes) };

	record->accounts[gpu].used = true;
	bill_add_usage(&record->bill, START_NS + at_ns, &usage, &(struct tenant){ 0 });
}

static void a_mean_weighs_time_and_not_samples(void **state)
{
	struct series series = { 0 };

	assert_false(series_mean(&series, 1).known);
	for (int i = 0; i <= 1000; i++)
		series_add(&series, SEC + i * MSEC, reading_of(100));
	series_add(&series, 3 * SEC, (struct reading){ 0 });
	series_add(&series, 5 * SEC, reading_of(20));
	assert_int_equal(series_mean(&series, 1).value, 40);
	assert_int_equal(series.peak.value, 100);
}

static void a_month_of_a_full_gpu_does_not_overflow(void **state)
{
	struct gpu gpu = { .used_bytes = reading_of(288 * GIB),
			   .sensors.power_mw = reading_of(1000000) };
	struct gpu_account account = { 0 };

	for (int64_t at_ns = SEC; at_ns < 30 * DAY; at_ns += 60 * SEC)
		account_add(&account, at_ns, &gpu);
	assert_in_range(series_mean(&account.memory_bytes, 1).value, 288 * GIB - 4096,
			288 * GIB + 4096);
	assert_int_equal((account_energy_mj(&account, 30 * DAY).value + 500) / 1000,
			 UINT64_C(1000) * 30 * 86400);
}

static void energy_survives_a_counter_that_starts_again(void **state)
{
	static const uint64_t readings[] = { 5000, 5700, 200, 300 };
	struct gpu_account account = { 0 };

	row_foreach(row, readings) {
		assert_int_equal(account_energy_mj(&account, SEC).known, row > readings + 1);
		account_add(&account, SEC, &(struct gpu){ .energy_mj = reading_of(*row) });
	}
	assert_int_equal(account_energy_mj(&account, SEC).value, 1000);
}

static void a_month_fits_the_timeline_with_its_peak_and_its_marks(void **state)
{
	scoped(record_free) struct record *record = record_with("3", 0);
	struct timeline *timeline = &record->bill.timeline;

	timeline_mark(timeline, SEC, EVENT_INTRUDER);
	for (int64_t at_ns = 0; at_ns <= 30 * DAY; at_ns += 60 * SEC)
		timeline_add(timeline, at_ns, 3,
			     &(struct gpu){ .used_bytes = reading_of(at_ns == DAY ? 9 : 1),
					    .utilization_percent = reading_of(70) });
	timeline_mark(timeline, 30 * DAY, EVENT_STRAY);

	assert_in_range(timeline->count, TIMELINE_STEPS / 2, TIMELINE_STEPS);
	assert_int_equal(timeline->marks[0], 1U << EVENT_INTRUDER);
	assert_int_equal(timeline->marks[timeline->count - 1], 1U << EVENT_STRAY);
	for (unsigned int i = 0; i < timeline->count; i++) {
		const struct step *step = &timeline->steps[3][i];

		assert_int_equal(step->peak_bytes.value,
				 i == DAY / timeline_step_ns(timeline) ? 9 : 1);
		assert_int_equal(step->percent_sum, 70 * step->percent_count);
	}
}

static void brief_processes_do_not_push_the_main_one_off_the_bill(void **state)
{
	scoped(record_free) struct record *record = record_with("0", DAY);

	see(record, 0, 7, 0, 60 * GIB);
	see(record, 100 * SEC, 7, 0, 60 * GIB);
	for (int i = 0; i < 10000; i++)
		see(record, (101 + i) * SEC, 100 + i, 0, GIB);
	assert_int_equal(record->bill.items[0].process.pid, 7);
	assert_int_equal(record->bill.item_count + record->bill.items_replaced, 10001);
}

static void a_crowd_that_finds_no_room_is_counted_once(void **state)
{
	scoped(record_free) struct record *record = record_with("0", DAY);

	for (int64_t at_ns = 0; at_ns < 5 * SEC; at_ns += 200 * MSEC)
		for (pid_t pid = 1; pid <= 300; pid++)
			see(record, at_ns, pid, 0, GIB);
	assert_int_equal(record->bill.items_replaced, 0);
	assert_int_equal(record->bill.largest_crowd, 300 - BILL_ITEMS_MAX);
}

static void contexts_are_wasted_only_where_the_work_is_elsewhere(void **state)
{
	/* The MiB of each process on GPUs 2 (the first of the lease), 0 and 1. */
	static const struct {
		const char *name;
		uint64_t mib[3][3], wasted_mib;
	} rows[] = {
		{ "ranks", { { 9000 }, { 500, 9000 }, { 400, 0, 9000 } }, 900 },
		{ "tidy ranks", { { 9000 }, { 0, 9000 }, { 0, 0, 9000 } }, 0 },
		{ "one process on all", { { 500, 9000, 9000 }, { 9000 } }, 0 },
		{ "a model on two", { { 9000, 9000 }, { 9000, 0, 9000 } }, 0 },
	};

	row_foreach(row, rows) {
		scoped(record_free) struct record *record = record_with("2,0,1", DAY);

		for (int i = 0; i < 9; i++)
			if (row->mib[i / 3][i % 3])
				see(record, 0, 1 + i / 3, record->gpus.gpus[i % 3],
				    row->mib[i / 3][i % 3] * MIB);

		struct hints hints = hints_find(record);

		check_int(row->name, hints.count, row->wasted_mib != 0);
		check_int(row->name, hints.items[0].wasted_bytes.value, row->wasted_mib * MIB);
	}
}

static void a_gpu_is_called_unused_only_if_we_could_have_seen_its_use(void **state)
{
	scoped(record_free) struct record *record = record_with("0,1", DAY);

	see(record, 0, 7, 0, GIB);
	assert_string_equal(set_text(hints_find(record).items[0].gpus).text, "1");
	record->reasons = 1U << EVENT_BLIND;
	assert_int_equal(hints_find(record).count, 0);
	record->reasons = 0;
	record->bill.saw_unattributed = true;
	assert_int_equal(hints_find(record).count, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_mean_weighs_time_and_not_samples),
		cmocka_unit_test(a_month_of_a_full_gpu_does_not_overflow),
		cmocka_unit_test(energy_survives_a_counter_that_starts_again),
		cmocka_unit_test(a_month_fits_the_timeline_with_its_peak_and_its_marks),
		cmocka_unit_test(brief_processes_do_not_push_the_main_one_off_the_bill),
		cmocka_unit_test(a_crowd_that_finds_no_room_is_counted_once),
		cmocka_unit_test(contexts_are_wasted_only_where_the_work_is_elsewhere),
		cmocka_unit_test(a_gpu_is_called_unused_only_if_we_could_have_seen_its_use),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
