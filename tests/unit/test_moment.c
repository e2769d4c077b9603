#include "base/clock.h"
#include "base/moment.h"
#include "unit.h"

/* On the day after the clocks have gone forward. */
static const char *read_back(const char *typed)
{
	static char timestamp[TIMESTAMP_MAX];
	int64_t now_ns, wall_ns;

	environment_is("TZ=CET-1CEST,M3.5.0,M10.5.0/3");
	tzset();
	assert_int_equal(clock_parse("2026-03-30T10:00:00Z", &now_ns), 0);
	if (moment_parse(typed, now_ns, &wall_ns) < 0)
		return "refused";
	clock_format(wall_ns, timestamp);
	return timestamp;
}

static void a_moment_is_read_as_people_type_it(void **state)
{
	static const struct {
		const char *typed, *meant;
	} rows[] = {
		{ "90", "2026-03-30T09:58:30.000Z" },
		{ "3600", "2026-03-30T09:00:00.000Z" },
		{ "2026", "2025-12-31T23:00:00.000Z" },
		{ "1772461800", "2026-03-02T14:30:00.000Z" },
		{ " 2 hours ago ", "2026-03-30T08:00:00.000Z" },
		{ "7D", "2026-03-23T10:00:00.000Z" },
		{ "5000w", "1970-01-01T00:00:00.000Z" },
		{ "Today", "2026-03-29T22:00:00.000Z" },
		{ "yesterday", "2026-03-28T23:00:00.000Z" },
		{ "2026-03", "2026-02-28T23:00:00.000Z" },
		{ "2026-3-2", "2026-03-01T23:00:00.000Z" },
		{ "2026/03/02", "2026-03-01T23:00:00.000Z" },
		{ "20260302", "2026-03-01T23:00:00.000Z" },
		{ "2026-03-29 14:30", "2026-03-29T12:30:00.000Z" },
		{ "2026-03-02t14:30:05.120z", "2026-03-02T14:30:05.000Z" },
		{ "2026-03-02 14:30 UTC", "2026-03-02T14:30:00.000Z" },
		{ "2026-03-02T14:30:00-05:00", "2026-03-02T19:30:00.000Z" },
		{ "2026-02-30", "refused" },
		{ "2026-03-32", "refused" },
		{ "2026-03-00", "refused" },
		{ "20261302", "refused" },
		{ "02/03/2026", "refused" },
		{ "26-03-02", "refused" },
		{ "2026-03-02 2:30 pm", "refused" },
		{ "14:30", "refused" },
		{ "", "refused" },
	};

	row_foreach(row, rows)
		check_text(row->typed, read_back(row->typed), row->meant);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(a_moment_is_read_as_people_type_it) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
