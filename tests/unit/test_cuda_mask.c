/* The rules are those that an H200 with driver 580 was seen to follow. */
#include "gpu/cuda_mask.h"
#include "unit.h"

static void check(const struct mask_case *row)
{
	check_mask(machine_with(4, 0), cuda_mask_filter, row);
}

static void numbers_are_read_as_strtol_reads_them(void **state)
{
	static const struct mask_case rows[] = {
		{ "2,0", "2,0" }, { " 1", "1" },      { "+1", "1" },  { "01", "1" },
		{ "1abc", "1" },  { "1.5", "1" },     { "0x1", "0" }, { "0, 1", "0,1" },
		{ "1-3", "1" },	  { "1 2,3", "1,3" },
	};

	row_foreach(row, rows)
		check(row);
}

static void an_invalid_entry_ends_the_list(void **state)
{
	static const struct mask_case rows[] = {
		{ "", "" },    { "-1", "" },	 { "all", "" },	    { "x,1", "" },
		{ ",1", "" },  { "1,4,2", "1" }, { "1,-1,2", "1" }, { "1,,2", "1" },
		{ "1,", "1" }, { "1,x,1", "1" },
	};

	row_foreach(row, rows)
		check(row);
}

static void a_duplicate_hides_every_gpu(void **state)
{
	static const struct mask_case rows[] = {
		{ "1,2,1", "" },
		{ "0,00", "" },
		{ NVIDIA_2 ",GPU-7c", "" },
	};

	row_foreach(row, rows)
		check(row);
}

static void a_uuid_is_any_unique_prefix_in_any_case_with_or_without_dashes(void **state)
{
	static const struct mask_case rows[] = {
		{ NVIDIA_2 "," NVIDIA_1, "2,1" },
		{ "GPU-7,GPU-a1b", "2,0" },
		{ "GPU-7CDE9F02-2222", "2" },
		{ "GPU-7cde9f0222224a5b8c6d0123456789ab", "2" },
		{ NVIDIA_2 "junk", "2" },
		{ "GPU-a1", "" },
		{ "GPU-7c,GPU-a1,GPU-12", "2" },
		{ "GPU-7cx", "" },
		{ "GPU-", "" },
	};

	row_foreach(row, rows)
		check(row);
}

static void a_uuid_starts_with_gpu_in_capitals(void **state)
{
	static const struct mask_case rows[] = {
		{ "gpu-7cde", "" },
		{ " " NVIDIA_2, "" },
		{ "a1b2c3d4", "" },
	};

	row_foreach(row, rows)
		check(row);
}

static void the_list_ends_where_numbers_and_uuids_meet(void **state)
{
	static const struct mask_case rows[] = {
		{ "0," NVIDIA_2 ",1", "0" },
		{ NVIDIA_2 ",0," NVIDIA_1, "2" },
	};

	row_foreach(row, rows)
		check(row);
}

static void numbers_are_a_guess_among_unequal_cards_unless_in_bus_order(void **state)
{
	static const struct {
		const char *environment;
		bool guess;
	} rows[] = {
		{ "CUDA_VISIBLE_DEVICES=0", true },
		{ "CUDA_VISIBLE_DEVICES=0 CUDA_DEVICE_ORDER=FASTEST_FIRST", true },
		{ "CUDA_VISIBLE_DEVICES=0 CUDA_DEVICE_ORDER=PCI_BUS_ID", false },
		{ "CUDA_VISIBLE_DEVICES=" NVIDIA_0, false },
		{ "CUDA_VISIBLE_DEVICES=1,0", false },
		{ "CUDA_VISIBLE_DEVICES=", false },
		{ "", false },
	};
	struct snapshot *machine = machine_with(2, 0);
	struct mask mask;

	environment_is(rows[0].environment);
	mask_read(machine, machine->gpus[0].is.vendor, &mask);
	assert_false(mask.order_is_guess);

	text_set(machine->gpus[1].is.name, "faster card");
	row_foreach(row, rows) {
		environment_is(row->environment);
		mask_read(machine, machine->gpus[0].is.vendor, &mask);
		check_int(row->environment, mask.order_is_guess, row->guess);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(numbers_are_read_as_strtol_reads_them),
		cmocka_unit_test(an_invalid_entry_ends_the_list),
		cmocka_unit_test(a_duplicate_hides_every_gpu),
		cmocka_unit_test(a_uuid_is_any_unique_prefix_in_any_case_with_or_without_dashes),
		cmocka_unit_test(a_uuid_starts_with_gpu_in_capitals),
		cmocka_unit_test(the_list_ends_where_numbers_and_uuids_meet),
		cmocka_unit_test(numbers_are_a_guess_among_unequal_cards_unless_in_bus_order),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
