#include "base/clock.h"
#include "unit.h"

struct moment {
	const char *text;
	int64_t wall_ns;
};

static void timestamps_are_utc_whatever_the_time_zone(void **state)
{
	static const struct moment rows[] = {
		{ "1970-01-01T00:00:00.001Z", MSEC },
		{ "2001-09-09T01:46:40.120Z", 1000000000 * SEC + 120 * MSEC },
		{ "2024-02-29T23:59:59.999Z", 1709251200 * SEC - MSEC },
		{ "2038-01-19T03:14:08.000Z", 2147483648 * SEC },
	};
	char text[TIMESTAMP_MAX];

	environment_is("TZ=JST-9");
	tzset();
	row_foreach(row, rows) {
		int64_t wall_ns = -1;

		clock_format(row->wall_ns + MSEC - 1, text);
		assert_string_equal(text, row->text);
		check_int(row->text, clock_parse(row->text, &wall_ns), 0);
		check_int(row->text, wall_ns, row->wall_ns);
	}
}

static void any_precision_is_read_and_far_dates_saturate(void **state)
{
	static const struct moment rows[] = {
		{ "1970-01-01T00:00:01Z", SEC },
		{ "1970-01-01T00:00:01.5Z", 1500 * MSEC },
		{ "1970-01-01T00:00:01.123456789999Z", 1123456789 },
		{ "1900-01-01T00:00:00Z", 0 },
		{ "9999-12-31T23:59:59Z", NEVER },
	};

	row_foreach(row, rows) {
		int64_t wall_ns = -1;

		check_int(row->text, clock_parse(row->text, &wall_ns), 0);
		check_int(row->text, wall_ns, row->wall_ns);
	}
}

static void what_is_not_a_utc_timestamp_is_refused(void **state)
{
	static const char *const rows[] = {
		"",
		"tomorrow",
		"2026-12-25",
		"2026-12-25T04:00:00",
		"2026-12-25T04:00:00.",
		"2026-12-25T04:00:00+01:00",
		"2026-13-25T04:00:00Z",
		"2026-12-25T04:00:00Zx",
	};

	row_foreach(row, rows) {
		int64_t wall_ns = 7;

		check_int(*row, clock_parse(*row, &wall_ns), -EINVAL);
		check_int(*row, wall_ns, 7);
	}
}

static void a_far_deadline_does_not_wrap(void **state)
{
	assert_int_equal(clock_after(NEVER), NEVER);
	assert_int_equal(clock_after(NEVER - 1), NEVER);
}

static void polling_ends_at_the_deadline_or_when_ready(void **state)
{
	int ends[2];

	assert_int_equal(pipe(ends), 0);

	scoped_fd int reader = ends[0];
	struct pollfd watch = { reader, POLLIN, POLLIN };
	int64_t deadline_ns = clock_after(2 * MSEC);

	assert_int_equal(clock_poll(&watch, 1, deadline_ns), 0);
	assert_true(clock_now_ns() >= deadline_ns);
	assert_int_equal(watch.revents, 0);
	assert_int_equal(clock_poll(&watch, 1, 0), 0);
	close(ends[1]);
	assert_int_equal(clock_poll(&watch, 1, NEVER), 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(timestamps_are_utc_whatever_the_time_zone),
		cmocka_unit_test(any_precision_is_read_and_far_dates_saturate),
		cmocka_unit_test(what_is_not_a_utc_timestamp_is_refused),
		cmocka_unit_test(a_far_deadline_does_not_wrap),
		cmocka_unit_test(polling_ends_at_the_deadline_or_when_ready),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
