#include "gpu/tolerance.h"
#include "unit.h"

/* @rule may be NULL. The process is pid 4242 of uid 60001. */
static bool allows(const char *rule, const char *name, const char *program)
{
	struct tenant tenant = { .pid = 4242, .match = TENANT_KNOWN, .is.uid = 60001 };
	scoped(tolerance_clear) struct tolerance tolerance = { 0 };
	struct error error;

	text_set(tenant.is.name, name);
	text_set(tenant.is.program, program);
	if (rule)
		check_int(rule, tolerance_add(&tolerance, rule, &error), 0);
	return tolerance_allows(&tolerance, &tenant, false);
}

static void the_desktop_and_the_mps_server_are_tolerated_unless_told(void **state)
{
	static const char *const names[] = {
		"Xorg", "Xwayland", "gnome-shell", "kwin_wayland", "plasmashell", "nvidia-cuda-mps",
	};

	row_foreach(name, names) {
		check_int(*name, allows(NULL, *name, ""), true);
		check_int(*name, allows("python", *name, ""), true);
		check_int(*name, allows("none", *name, ""), false);
	}
}

static void other_programs_are_not_tolerated_by_default(void **state)
{
	static const char *const names[] = { "python", "XGBoost", "Xorg-miner", "" };

	row_foreach(name, names)
		check_int(*name, allows(NULL, *name, *name), false);
}

static void a_rule_matches_by_name_program_owner_or_pid(void **state)
{
	static const struct {
		const char *rule;
		bool matches;
	} rows[] = {
		{ "pt_main_thread", true }, { "python3*", true },   { "/usr/bin/python3.11", true },
		{ "python", false },	    { "pid:4242", true },   { "PID: 4242", true },
		{ "pid:424", false },	    { "user:60001", true }, { "user:root", false },
		{ "memory:1T", false },
	};

	row_foreach(row, rows)
		check_int(row->rule, allows(row->rule, "pt_main_thread", "python3.11"),
			  row->matches);
}

static void a_process_that_we_know_nothing_of_matches_no_name_or_owner(void **state)
{
	static const char *const rules[] = { "*", "user:root", "pid:1" };
	const struct tenant stranger = { .pid = 4242, .is.uid = UID_UNKNOWN };
	scoped(tolerance_clear) struct tolerance tolerance = { 0 };
	struct error error;

	row_foreach(rule, rules)
		assert_int_equal(tolerance_add(&tolerance, *rule, &error), 0);
	assert_false(tolerance_allows(&tolerance, &stranger, false));
}

static void none_drops_the_defaults_and_keeps_the_users_rules(void **state)
{
	const struct tenant named = { .pid = 1 }, other = { .pid = 2 };
	scoped(tolerance_clear) struct tolerance tolerance = { 0 };
	struct error error;

	assert_int_equal(tolerance_add(&tolerance, "pid:1", &error), 0);
	assert_true(tolerance_allows(&tolerance, &other, true));
	assert_int_equal(tolerance_memory_bytes(&tolerance), 256 * MIB);

	assert_int_equal(tolerance_add(&tolerance, "none", &error), 0);
	assert_true(tolerance_allows(&tolerance, &named, false));
	assert_false(tolerance_allows(&tolerance, &other, true));
	assert_int_equal(tolerance_memory_bytes(&tolerance), 0);

	assert_int_equal(tolerance_add(&tolerance, "memory:2G", &error), 0);
	assert_int_equal(tolerance_memory_bytes(&tolerance), 2 * GIB);
}

static void a_bad_rule_is_refused_with_the_right_spelling(void **state)
{
	static const struct {
		const char *rule, *remedy;
	} rows[] = {
		{ "4242", "write pid:4242" },
		{ "pid:", "like pid:4242" },
		{ "pid:0", "like pid:4242" },
		{ "pid:-1", "like pid:4242" },
		{ "pid:4294967297", "like pid:4242" },
		{ "user:no such user", "login name or a uid" },
		{ "user:4294967295", "login name or a uid" },
		{ "memory:lots", "like memory:512M" },
		{ "", "a program's name" },
		{ "/usr/bin/", "a program's name" },
	};
	struct tolerance tolerance = { 0 };
	struct error error;

	row_foreach(row, rows) {
		check_int(row->rule, tolerance_add(&tolerance, row->rule, &error), -EINVAL);
		check_contains(row->rule, error.text, row->remedy);
	}
	assert_int_equal(tolerance.count, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_desktop_and_the_mps_server_are_tolerated_unless_told),
		cmocka_unit_test(other_programs_are_not_tolerated_by_default),
		cmocka_unit_test(a_rule_matches_by_name_program_owner_or_pid),
		cmocka_unit_test(a_process_that_we_know_nothing_of_matches_no_name_or_owner),
		cmocka_unit_test(none_drops_the_defaults_and_keeps_the_users_rules),
		cmocka_unit_test(a_bad_rule_is_refused_with_the_right_spelling),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
