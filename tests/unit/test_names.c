#include <errno.h>

#include "shm/names.h"
#include "unit.h"

static void only_known_names_are_temporary(void **state)
{
	static const struct {
		const char *name;
		enum shm_nature after_success, after_failure;
	} rows[] = {
		{ "torch_4242_1804289383_0", SHM_TEMPORARY, SHM_TEMPORARY },
		{ "nccl-Ab3dEf", SHM_TEMPORARY, SHM_TEMPORARY },
		{ "sem.mp-k2_x9q0z", SHM_TEMPORARY, SHM_TEMPORARY },
		{ "__KMP_REGISTERED_LIB_4242_1000", SHM_TEMPORARY, SHM_TEMPORARY },
		{ "psm_0a1b2c3d", SHM_LASTING, SHM_TEMPORARY },
		{ "torch_model.pt" },
		{ "nccl-debug.log" },
		{ "psm_table.npy" },
		{ "my_torch_1_2" },
		{ "Torch_1_2" },
		{ "torch" },
		{ "sem.mine" },
		{ "" },
	};
	const struct shm_rules none = { 0 };

	row_foreach(row, rows) {
		check_int(row->name, shm_nature_of(row->name, &none, false), row->after_success);
		check_int(row->name, shm_nature_of(row->name, &none, true), row->after_failure);
	}
}

static void a_rule_to_keep_beats_all_else(void **state)
{
	scoped(shm_rules_clear) struct shm_rules rules = { 0 };

	assert_int_equal(globs_add(&rules.clean, "cache*"), 0);
	assert_int_equal(globs_add(&rules.keep, "*_7*"), 0);
	assert_int_equal(shm_nature_of("cache.bin", &rules, false), SHM_TEMPORARY);
	assert_int_equal(shm_nature_of("cache_7", &rules, true), SHM_KEPT);
	assert_int_equal(shm_nature_of("torch_7_1", &rules, true), SHM_KEPT);
	assert_int_equal(shm_nature_of("torch_8_1", &rules, true), SHM_TEMPORARY);
	assert_int_equal(shm_nature_of("my_cache", &rules, true), SHM_LASTING);
}

static void a_glob_names_files_at_the_top_of_shm(void **state)
{
	static const char *const good[] = { "a*", "/a*", "/dev/shm/a*" };
	static const char *const bad[] = { "", "/", "/dev/shm/", "/tmp/a", "a/b", "/dev/shm/../a" };
	scoped(shm_rules_clear) struct shm_rules rules = { 0 };

	row_foreach(row, good) {
		check_int(*row, globs_add(&rules.keep, *row), 0);
		check_text(*row, rules.keep.items[rules.keep.count - 1], "a*");
	}
	row_foreach(row, bad)
		check_int(*row, globs_add(&rules.clean, *row), -EINVAL);
	assert_int_equal(rules.clean.count, 0);
}

static void a_maker_is_a_whole_number_in_its_place(void **state)
{
	static const struct {
		const char *name;
		pid_t maker;
	} rows[] = {
		{ "torch_4242_1804289383_0", 4242 },
		{ "torch_4194304_1", 4194304 },
		{ "__KMP_REGISTERED_LIB_77_1000", 77 },
		{ "__KMP_REGISTERED_LIB_77", 77 },
		{ "torch_" },
		{ "torch_42x_1" },
		{ "torch_-1_1" },
		{ "torch_ 42_1" },
		{ "torch_4294967338_1" },
		{ "nccl-4242" },
		{ "psm_4242" },
	};

	row_foreach(row, rows)
		check_int(row->name, shm_maker_of(row->name), row->maker);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_known_names_are_temporary),
		cmocka_unit_test(a_rule_to_keep_beats_all_else),
		cmocka_unit_test(a_glob_names_files_at_the_top_of_shm),
		cmocka_unit_test(a_maker_is_a_whole_number_in_its_place),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
