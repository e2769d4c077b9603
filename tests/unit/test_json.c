#include "base/clock.h"
#include "base/json.h"
#include "unit.h"

/* Takes over @value. */
static void check_json(json_t *value, const char *text)
{
	scoped_json json_t *array = json_array();
	char wanted[256];

	json_push(&array, value);
	text_format(wanted, "[%s]\n", text);

	scoped_free char *rendered = json_render(array, false);

	check_text(text, rendered, wanted);
}

static void unknown_is_null_and_zero_is_zero(void **state)
{
	check_json(json_reading((struct reading){ 0 }), "null");
	check_json(json_reading(reading_of(0)), "0");
	check_json(json_ratio((struct reading){ 0 }), "null");
	check_json(json_ratio(reading_of(0)), "0.0");
	check_json(json_pid(0), "null");
	check_json(json_pid(4242), "4242");
	check_json(json_timestamp(0), "null");
	check_json(json_text_or_null(NULL), "null");
	check_json(json_text_or_null(""), "null");
	check_json(json_text(""), "\"\"");
}

static void a_reading_never_turns_negative(void **state)
{
	check_json(json_reading(reading_of(INT64_MAX)), "9223372036854775807");
	check_json(json_reading(reading_of(UINT64_MAX)), "null");
}

static void fractions_show_no_binary_noise(void **state)
{
	check_json(json_ratio(reading_of(87)), "0.87");
	check_json(json_seconds(812400 * MSEC), "812.4");
	check_json(json_seconds(1499999), "0.001");
	check_json(json_seconds(1500000), "0.002");
	check_json(json_seconds(31536000001 * MSEC), "31536000.001");
}

static void the_longest_time_does_not_overflow(void **state)
{
	check_json(json_seconds(NEVER), "9223372036.855");
}

static void any_bytes_make_an_inert_string(void **state)
{
	check_json(json_text("\x1b[2J\"\n"), "\"\\u001B[2J\\\"\\n\"");
	check_json(json_text("\xc3\xa9\xc2\x9b"), "\"\\u00E9\\u009B\"");
	check_json(json_text("x\xffy\xe2\x82"), "\"x\\uFFFDy\\uFFFD\\uFFFD\"");
	check_json(json_text("\xff\xff"), "\"\\uFFFD\\uFFFD\"");
}

static void members_keep_their_order(void **state)
{
	json_t *object = json_members({ "z", json_integer(1) }, { "a", json_null() });

	json_extend(&object, { "m", json_timestamp(SEC) });
	check_json(object, "{\"z\": 1, \"a\": null, \"m\": \"1970-01-01T00:00:01.000Z\"}");
}

static void one_missing_part_spoils_the_whole(void **state)
{
	json_t *array = json_array();

	json_push(&array, json_integer(1));
	json_push(&array, NULL);
	json_push(&array, json_integer(2));
	assert_null(array);

	json_t *object =
		json_members({ "a", json_integer(1) }, { "b", array }, { "c", json_integer(2) });

	assert_null(object);
	assert_null(json_render(object, true));
}

static void a_member_of_the_wrong_kind_reads_as_nothing(void **state)
{
	static const char *const not_counts[] = { "text", "below", "above", "real", "absent" };
	scoped_json json_t *json = json_loads(
		"{\"text\": \"7\", \"count\": 7, \"below\": -1, \"above\": 8, \"real\": 1.5}", 0,
		NULL);

	assert_int_equal(json_get_count(json, "count", 7), 7);
	row_foreach(key, not_counts)
		check_int(*key, json_get_count(json, *key, 7), 0);
	assert_string_equal(json_get_text(json, "text"), "7");
	assert_string_equal(json_get_text(json, "count"), "");
	assert_string_equal(json_get_text(NULL, "text"), "");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(unknown_is_null_and_zero_is_zero),
		cmocka_unit_test(a_reading_never_turns_negative),
		cmocka_unit_test(fractions_show_no_binary_noise),
		cmocka_unit_test(the_longest_time_does_not_overflow),
		cmocka_unit_test(any_bytes_make_an_inert_string),
		cmocka_unit_test(members_keep_their_order),
		cmocka_unit_test(one_missing_part_spoils_the_whole),
		cmocka_unit_test(a_member_of_the_wrong_kind_reads_as_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
