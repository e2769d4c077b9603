#include "base/clock.h"
#include "base/quantity.h"
#include "unit.h"

#define MINUTE (60 * SEC)
#define HOUR (3600 * SEC)
#define DAY (86400 * SEC)

static void a_duration_may_take_any_documented_form(void **state)
{
	static const struct {
		const char *text;
		int64_t ns;
	} rows[] = {
		{ "90", 90 * SEC },
		{ "90s", 90 * SEC },
		{ "250ms", 250 * MSEC },
		{ "1.5h", 90 * MINUTE },
		{ "1h30m", 90 * MINUTE },
		{ "2d", 2 * DAY },
		{ "01:30:00", 90 * MINUTE },
		{ "100:00:01.5", 100 * HOUR + 1500 * MSEC },
		{ "0", 0 },
		{ "0.1", 100 * MSEC },
		{ ".25s", 250 * MSEC },
		{ "0.3ms", 300000 },
		{ "1H30M", 90 * MINUTE },
		{ " 1 hour 30 min ", 90 * MINUTE },
		{ "90\n", 90 * SEC },
		{ "1w1d1h1m1s1ms", 8 * DAY + HOUR + MINUTE + SEC + MSEC },
	};

	row_foreach(row, rows) {
		int64_t ns = -1;

		check_int(row->text, parse_duration(row->text, &ns), 0);
		check_int(row->text, ns, row->ns);
	}
}

static void a_malformed_or_ambiguous_duration_is_refused(void **state)
{
	static const char *const rows[] = {
		"",	      " ",	 ".",	    "s",	  "-1",	   "+1",
		"1e3",	      "0x10",	 "nan",	    "inf",	  "1x",	   "1,5h",
		"1.2.3",      "1 2",	 "1h30",    "30m1h",	  "1m1m",  "1mo",
		"01:30",      "1:60:00", "1:00:60", "1:00:00:00", "1:00:", "1secondssecondsseconds",
		"1\xc2\xb5s",
	};

	row_foreach(row, rows) {
		int64_t ns = 7;

		check_int(*row, parse_duration(*row, &ns), -EINVAL);
		check_int(*row, ns, 7);
	}
}

static void a_size_is_always_in_powers_of_1024(void **state)
{
	static const struct {
		const char *text;
		uint64_t bytes;
	} rows[] = {
		{ "512M", 536870912 },
		{ "10G", 10737418240 },
		{ "10GB", 10737418240 },
		{ "10 GiB", 10737418240 },
		{ "10gi", 10737418240 },
		{ " 1.5g ", 1610612736 },
		{ "2T", 2199023255552 },
		{ "4k", 4096 },
		{ "4096", 4096 },
		{ "4096 B", 4096 },
		{ "0", 0 },
	};

	row_foreach(row, rows) {
		uint64_t bytes = 7;

		check_int(row->text, parse_size(row->text, &bytes), 0);
		check_int(row->text, bytes, row->bytes);
	}
}

static void a_malformed_size_is_refused(void **state)
{
	static const char *const rows[] = {
		"", "G", "-1G", "1e9", "10X", "10 G B", "1G512M", "50%", "1,000", "1..5G", "0x10",
	};

	row_foreach(row, rows) {
		uint64_t bytes = 7;

		check_int(*row, parse_size(*row, &bytes), -EINVAL);
		check_int(*row, bytes, 7);
	}
}

static void too_much_is_out_of_range_and_never_wraps(void **state)
{
	char endless[400] = "";
	uint64_t bytes;
	int64_t ns;

	for (size_t i = 0; i < sizeof(endless) - 1; i++)
		endless[i] = '9';

	assert_int_equal(parse_duration("9223372037", &ns), -ERANGE);
	assert_int_equal(parse_duration("106752d", &ns), -ERANGE);
	assert_int_equal(parse_duration("9999999:00:00", &ns), -ERANGE);
	assert_int_equal(parse_duration(endless, &ns), -ERANGE);
	assert_int_equal(parse_size("16777216T", &bytes), -ERANGE);
	assert_int_equal(parse_size(endless, &bytes), -ERANGE);
	assert_int_equal(parse_number("18446744073709551616", UINT64_MAX, &bytes), -ERANGE);
}

static void a_number_is_plain_decimal_up_to_its_limit(void **state)
{
	static const struct {
		const char *text;
		int result;
		uint64_t value;
	} rows[] = {
		{ "0", 0, 0 },	    { "010", 0, 10 },	{ " 42\n", 0, 42 }, { "100", 0, 100 },
		{ "101", -ERANGE }, { "", -EINVAL },	{ "-1", -EINVAL },  { "+1", -EINVAL },
		{ "0x1", -EINVAL }, { "1.0", -EINVAL }, { "1,2", -EINVAL }, { "1 2", -EINVAL },
	};

	row_foreach(row, rows) {
		uint64_t value = 0;

		check_int(row->text, parse_number(row->text, 100, &value), row->result);
		check_int(row->text, value, row->value);
	}
}

static void a_duration_is_shown_in_at_most_two_units(void **state)
{
	static const struct {
		int64_t ns;
		const char *text;
	} rows[] = {
		{ -SEC, "0ms" },
		{ 250 * MSEC, "250ms" },
		{ SEC - 1, "999ms" },
		{ SEC, "1s" },
		{ 4250 * MSEC, "4.2s" },
		{ 59900 * MSEC, "59s" },
		{ 61 * SEC, "1m1s" },
		{ HOUR + 59 * SEC, "1h" },
		{ 3 * HOUR + 12 * MINUTE + 5 * SEC, "3h12m" },
		{ 2 * DAY, "2d" },
		{ NEVER, "106751d23h" },
	};

	row_foreach(row, rows)
		assert_string_equal(format_duration(row->ns).text, row->text);
}

static void a_size_that_is_not_zero_is_never_shown_as_zero(void **state)
{
	static const struct {
		uint64_t bytes;
		const char *text;
	} rows[] = {
		{ 0, "0 MiB" },		  { 1, "1 KiB" },     { 4096, "4 KiB" },
		{ 642 * MIB, "642 MiB" }, { GIB, "1.0 GiB" }, { 85520809984, "79.6 GiB" },
	};

	row_foreach(row, rows)
		assert_string_equal(format_size(row->bytes).text, row->text);
}

static void a_peak_is_unknown_until_there_is_a_reading(void **state)
{
	struct reading peak = { 0 };

	reading_raise(&peak, (struct reading){ .value = 9 });
	assert_false(peak.known);
	reading_raise(&peak, reading_of(0));
	assert_true(peak.known);
	reading_raise(&peak, reading_of(5));
	reading_raise(&peak, reading_of(3));
	assert_int_equal(peak.value, 5);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_duration_may_take_any_documented_form),
		cmocka_unit_test(a_malformed_or_ambiguous_duration_is_refused),
		cmocka_unit_test(a_size_is_always_in_powers_of_1024),
		cmocka_unit_test(a_malformed_size_is_refused),
		cmocka_unit_test(too_much_is_out_of_range_and_never_wraps),
		cmocka_unit_test(a_number_is_plain_decimal_up_to_its_limit),
		cmocka_unit_test(a_duration_is_shown_in_at_most_two_units),
		cmocka_unit_test(a_size_that_is_not_zero_is_never_shown_as_zero),
		cmocka_unit_test(a_peak_is_unknown_until_there_is_a_reading),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
