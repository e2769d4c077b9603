#include "base/clock.h"
#include "shm/gauge.h"
#include "unit.h"

#define WORKER 4242

/* Reads the use in MiB, as in "0 40 0", once a second from the first. */
static struct shm_gauge gauge_after(uint64_t size_mib, const char *levels)
{
	struct shm_gauge gauge = { 0 };
	char *end;

	for (int64_t now_ns = SEC; *levels; now_ns += SEC, levels = end)
		shm_gauge_add(
			&gauge, now_ns,
			(struct shm_space){ size_mib * MIB, strtoull(levels, &end, 10) * MIB });
	return gauge;
}

static void a_shortage_is_judged_by_how_the_level_moved(void **state)
{
	static const struct {
		uint64_t size_mib;
		const char *levels;
		enum shortage for_sigbus, for_exit;
	} rows[] = {
		{ 64, "" },
		{ 64, "0 8 0" },
		{ 64, "0 40 40" },
		{ 64, "0 60 60" },
		{ 64, "0 40 0", SHORTAGE_POSSIBLE },
		{ 64, "0 60 0", SHORTAGE_LIKELY, SHORTAGE_POSSIBLE },
		{ 64, "0 64 0", SHORTAGE_LIKELY, SHORTAGE_LIKELY },
		{ 64, "64 64", SHORTAGE_LIKELY, SHORTAGE_LIKELY },
		{ 65536, "0 60000 0" },
	};

	row_foreach(row, rows) {
		struct shm_gauge gauge = gauge_after(row->size_mib, row->levels);

		gauge.touched_ns = SEC;
		check_int(row->levels, shm_gauge_shortage(&gauge, WORKER, 0), row->for_sigbus);
		check_int(row->levels, shm_gauge_shortage(&gauge, 0, 0), row->for_exit);
		check_int(row->levels, shm_gauge_shortage(&gauge, WORKER, 9 * SEC), SHORTAGE_NONE);
	}
}

static void an_exit_is_not_blamed_on_what_the_job_never_used(void **state)
{
	struct shm_gauge gauge = gauge_after(64, "0 64");

	assert_int_equal(shm_gauge_shortage(&gauge, 0, 0), SHORTAGE_NONE);
	assert_int_equal(shm_gauge_shortage(&gauge, WORKER, 0), SHORTAGE_POSSIBLE);
}

static void a_wish_counts_only_if_it_exceeds_the_room(void **state)
{
	struct shm_gauge gauge = gauge_after(64, "24");

	shm_gauge_add_wish(&gauge, SEC, 40 * MIB);
	assert_int_equal(shm_gauge_shortage(&gauge, WORKER, 0), SHORTAGE_NONE);
	assert_false(shm_gauge_is_alarming(&gauge));
	shm_gauge_add_wish(&gauge, SEC, 40 * MIB + 1);
	assert_int_equal(shm_gauge_shortage(&gauge, WORKER, 0), SHORTAGE_LIKELY);
	assert_true(shm_gauge_is_alarming(&gauge));
}

static void a_glimpse_counts_for_its_maker_in_a_small_shm(void **state)
{
	struct shm_gauge small = gauge_after(64, "0"), large = gauge_after(8192, "0");

	small.glimpse_ns = large.glimpse_ns = SEC;
	small.glimpse_pid = large.glimpse_pid = WORKER;
	assert_int_equal(shm_gauge_shortage(&small, WORKER, 0), SHORTAGE_POSSIBLE);
	assert_int_equal(shm_gauge_shortage(&small, WORKER + 1, 0), SHORTAGE_NONE);
	assert_int_equal(shm_gauge_shortage(&small, 0, 0), SHORTAGE_NONE);
	assert_int_equal(shm_gauge_shortage(&large, WORKER, 0), SHORTAGE_NONE);
}

static void a_cut_explains_a_fall_unless_it_was_full(void **state)
{
	struct shm_gauge tight = gauge_after(64, "0 60 0"), full = gauge_after(64, "0 64 0");

	tight.touched_ns = tight.cut_ns = full.touched_ns = full.cut_ns = 3 * SEC;
	assert_int_equal(shm_gauge_shortage(&tight, WORKER, 0), SHORTAGE_NONE);
	assert_int_equal(shm_gauge_shortage(&full, WORKER, 0), SHORTAGE_LIKELY);
}

static void only_growth_to_near_the_top_is_alarming(void **state)
{
	static const struct {
		const char *levels;
		bool alarming;
	} rows[] = {
		{ "" }, { "0 79" }, { "0 80", true }, { "95 95" }, { "95 96" }, { "95 97", true },
	};

	row_foreach(row, rows) {
		struct shm_gauge gauge = gauge_after(100, row->levels);

		check_int(row->levels, shm_gauge_is_alarming(&gauge), row->alarming);
	}
}

static void users_are_sought_each_time_the_room_halves(void **state)
{
	struct shm_gauge gauge = gauge_after(64, "0");
	char buffer[64];
	struct text sought = TEXT(buffer);

	for (unsigned int mib = 1; mib <= 64; mib++) {
		shm_gauge_add(&gauge, SEC, (struct shm_space){ 64 * MIB, mib * MIB });
		if (shm_gauge_wants_users(&gauge)) {
			gauge.users_of_bytes = mib * MIB;
			text_add(&sought, "%u ", mib);
		}
	}
	assert_string_equal(buffer, "32 48 56 60 62 63 64 ");
}

static void the_description_has_the_peak_and_the_users(void **state)
{
	struct shm_gauge gauge = gauge_after(64, "0 63 0");
	char buffer[128];
	struct text text = TEXT(buffer);

	shm_gauge_add_wish(&gauge, SEC, 100 * MIB);
	gauge.users = (struct shm_users){ { { WORKER, 0, "loader", 48 * MIB } }, 1 };
	shm_gauge_describe(&gauge, &text);
	assert_string_equal(buffer, "64 MiB, peak 63 MiB, and a segment needed 100 MiB more; "
				    "largest: pid 4242 (loader) 48 MiB");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_shortage_is_judged_by_how_the_level_moved),
		cmocka_unit_test(an_exit_is_not_blamed_on_what_the_job_never_used),
		cmocka_unit_test(a_wish_counts_only_if_it_exceeds_the_room),
		cmocka_unit_test(a_glimpse_counts_for_its_maker_in_a_small_shm),
		cmocka_unit_test(a_cut_explains_a_fall_unless_it_was_full),
		cmocka_unit_test(only_growth_to_near_the_top_is_alarming),
		cmocka_unit_test(users_are_sought_each_time_the_room_halves),
		cmocka_unit_test(the_description_has_the_peak_and_the_users),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
