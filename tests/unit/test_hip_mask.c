/* The rules are those in the sources of ROCr and of HIP's runtime, CLR. */
#include "gpu/hip_mask.h"
#include "unit.h"

static const struct {
	const char *value, *rocr, *hip;
} lists[] = {
	{ "", "", "" },
	{ "2,0", "2,0", "2,0" },
	{ "-1", "", "" },
	{ "1,10,2", "1", "1" },
	{ "1,x,2", "1", "1" },
	{ "1abc", "", "" },
	{ "1,", "1", "1" },
	/* A duplicate ends ROCr's list, and HIP skips it. */
	{ "1,2,1,3", "1,2", "1,2,3" },
	/* An empty entry makes ROCr throw. */
	{ "0,,1", "", "0" },
	/* ROCr trims and heeds C's prefixes; HIP takes canonical decimals only. */
	{ "3, 1 ", "3,1", "3" },
	{ "01", "1", "" },
	{ "010", "8", "" },
	{ "0x2", "2", "" },
	{ "+1", "1", "" },
	{ AMD_2 ",0," AMD_3, "2,0,3", "2,0,3" },
	{ "GPU-d", "2", "2" },
	{ "GPU-DE3F", "2", "" },
	{ "gpu-de3f", "2", "" },
	{ AMD_2 "0", "", "" },
	/* ROCr refuses an ambiguous UUID, and HIP takes the first match. */
	{ "2,GPU-b0", "2", "2,0" },
	/* The GPUs from 4 on have no unique id. */
	{ "GPU-0000000000000000", "", "" },
};

static void rocr_reads_its_list_as_the_runtime_does(void **state)
{
	row_foreach(row, lists)
		check_mask(machine_with(0, 10), rocr_mask_filter,
			   &(struct mask_case){ row->value, row->rocr });
}

static void hip_reads_its_list_as_the_runtime_does(void **state)
{
	row_foreach(row, lists)
		check_mask(machine_with(0, 10), hip_mask_filter,
			   &(struct mask_case){ row->value, row->hip });
}

static void each_layer_counts_within_the_one_below(void **state)
{
	static const struct mask_case rows[] = {
		{ "", "0,1,2,3" },
		{ "ROCR_VISIBLE_DEVICES=3,1", "3,1" },
		{ "ROCR_VISIBLE_DEVICES=3,1 HIP_VISIBLE_DEVICES=1", "1" },
		{ "ROCR_VISIBLE_DEVICES=3,1 CUDA_VISIBLE_DEVICES=0", "3" },
		{ "ROCR_VISIBLE_DEVICES=3,1 GPU_DEVICE_ORDINAL=0", "3" },
		{ "ROCR_VISIBLE_DEVICES=2 HIP_VISIBLE_DEVICES=2", "" },
		{ "ROCR_VISIBLE_DEVICES=2 HIP_VISIBLE_DEVICES=" AMD_0, "" },
		{ "HIP_VISIBLE_DEVICES=2 CUDA_VISIBLE_DEVICES=1", "2" },
		{ "HIP_VISIBLE_DEVICES= CUDA_VISIBLE_DEVICES=1", "" },
		{ "HIP_VISIBLE_DEVICES=2 CUDA_VISIBLE_DEVICES=2 GPU_DEVICE_ORDINAL=2", "2" },
	};
	const struct snapshot *machine = machine_with(0, 4);
	struct mask mask;

	row_foreach(row, rows) {
		environment_is(row->value);
		mask_read(machine, machine->gpus[0].is.vendor, &mask);
		check_text(row->value, list_text(mask.visible).text, row->visible);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rocr_reads_its_list_as_the_runtime_does),
		cmocka_unit_test(hip_reads_its_list_as_the_runtime_does),
		cmocka_unit_test(each_layer_counts_within_the_one_below),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
