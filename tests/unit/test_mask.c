#include "gpu/backend.h"
#include "gpu/mask.h"
#include "sysroot.h"
#include "unit.h"

struct exported {
	const char *cuda, *hip, *ordinal, *rocr;
};

static void check_environment(struct exported wanted)
{
	check_text("CUDA", variable("CUDA_VISIBLE_DEVICES"), wanted.cuda);
	check_text("HIP", variable("HIP_VISIBLE_DEVICES"), wanted.hip);
	check_text("OpenCL", variable("GPU_DEVICE_ORDINAL"), wanted.ordinal);
	check_text("ROCr", variable("ROCR_VISIBLE_DEVICES"), wanted.rocr);
}

static void export_gpus(const struct snapshot *machine, const char *indices, enum mask_form form)
{
	struct gpu_list gpus = list_of(indices);

	assert_int_equal(mask_write(machine, &gpus, form), 0);
}

static struct mask seen_by(const struct snapshot *machine, const char *vendor)
{
	struct mask mask;

	mask_read(machine, (unsigned int)backend_find(vendor), &mask);
	return mask;
}

/* First, since the others clear the environment, TMPDIR included. */
static void under_mps_cuda_gets_uuids_unless_told(void **state)
{
	char directory[PATH_MAX];

	sysroot_file("control", "");
	text_set(directory, variable("GPUDIBS_SYSROOT"));
	environment_is("");
	setenv("CUDA_MPS_PIPE_DIRECTORY", directory, 1);

	export_gpus(machine_with(4, 0), "1", MASK_DEFAULT);
	assert_string_equal(variable("CUDA_VISIBLE_DEVICES"), NVIDIA_1);
	export_gpus(machine_with(4, 0), "1", MASK_INDEX);
	assert_string_equal(variable("CUDA_VISIBLE_DEVICES"), "1");
}

static void cuda_gets_indices_in_bus_order(void **state)
{
	environment_is("CUDA_VISIBLE_DEVICES=0 CUDA_DEVICE_ORDER=FASTEST_FIRST");
	export_gpus(machine_with(4, 0), "3,1", MASK_DEFAULT);
	check_environment((struct exported){ "3,1", "unset", "unset", "unset" });
	assert_string_equal(variable("CUDA_DEVICE_ORDER"), "PCI_BUS_ID");
}

static void cuda_gets_whole_uuids_on_request(void **state)
{
	environment_is("");
	export_gpus(machine_with(4, 0), "3,1", MASK_UUID);
	assert_string_equal(variable("CUDA_VISIBLE_DEVICES"), NVIDIA_3 "," NVIDIA_1);
}

static void numbers_follow_the_runtimes_order_where_it_is_known(void **state)
{
	struct snapshot *machine = machine_with(3, 0);

	environment_is("");
	machine->gpus[0].is.runtime_order = 99;
	export_gpus(machine, "0,1", MASK_INDEX);
	assert_string_equal(variable("CUDA_VISIBLE_DEVICES"), "2,0");
	assert_string_equal(list_text(seen_by(machine, "nvidia").visible).text, "0,1");

	machine->gpus[2].is.runtime_order = 0;
	export_gpus(machine, "0,1", MASK_INDEX);
	assert_string_equal(variable("CUDA_VISIBLE_DEVICES"), "0,1");
}

static void amd_gets_one_list_in_three_variables_and_none_for_rocr(void **state)
{
	environment_is("ROCR_VISIBLE_DEVICES=1,3 HIP_VISIBLE_DEVICES=0");
	export_gpus(machine_with(0, 4), "3,1", MASK_DEFAULT);
	check_environment((struct exported){ "3,1", "3,1", "3,1", "unset" });
}

static void amd_gets_uuids_for_rocr_and_counts_from_zero_above(void **state)
{
	environment_is("");
	export_gpus(machine_with(0, 4), "3,1", MASK_UUID);
	check_environment((struct exported){ "0,1", "0,1", "0,1", AMD_3 "," AMD_1 });
}

static void a_shared_or_missing_amd_uuid_gives_way_to_the_number(void **state)
{
	struct snapshot *machine = machine_with(0, 5);

	environment_is("");
	text_set(machine->gpus[1].is.uuid, AMD_0);
	export_gpus(machine, "1,2,4", MASK_UUID);
	assert_string_equal(variable("ROCR_VISIBLE_DEVICES"), "1," AMD_2 ",4");
}

static void the_other_vendors_gpus_are_hidden(void **state)
{
	environment_is("");
	export_gpus(machine_with(2, 2), "1", MASK_DEFAULT);
	check_environment((struct exported){ "1", "", "", "" });

	export_gpus(machine_with(2, 2), "3", MASK_DEFAULT);
	check_environment((struct exported){ "", "1", "1", "unset" });
}

static void what_is_written_reads_back_as_the_same_gpus(void **state)
{
	static const struct {
		const char *nvidia, *amd;
	} rows[] = { { "2,0", "" }, { "0,1,2", "" }, { "", "7,3" }, { "", "5" } };
	const struct snapshot *machine = machine_with(3, 5);

	environment_is("");
	for (enum mask_form form = MASK_DEFAULT; form <= MASK_UUID; form++) {
		row_foreach(row, rows) {
			export_gpus(machine, *row->amd ? row->amd : row->nvidia, form);
			assert_string_equal(list_text(seen_by(machine, "nvidia").visible).text,
					    row->nvidia);
			assert_string_equal(list_text(seen_by(machine, "amd").visible).text,
					    row->amd);
		}
	}
}

static void no_gpus_is_an_empty_value_since_unset_means_all(void **state)
{
	environment_is("CUDA_VISIBLE_DEVICES=1");
	assert_int_equal(mask_write_none(), 0);
	check_environment((struct exported){ "", "", "", "" });
}

static void a_mask_says_where_it_came_from_and_whether_it_means_none(void **state)
{
	static const struct {
		const char *environment, *source;
		bool means_none;
	} rows[] = {
		{ "", "" },
		{ "HIP_VISIBLE_DEVICES=", "HIP_VISIBLE_DEVICES=''", true },
		{ "CUDA_VISIBLE_DEVICES=-1", "CUDA_VISIBLE_DEVICES=-1", true },
		{ "CUDA_VISIBLE_DEVICES=9", "CUDA_VISIBLE_DEVICES=9" },
		{ "HIP_VISIBLE_DEVICES=0 CUDA_VISIBLE_DEVICES= ROCR_VISIBLE_DEVICES=1",
		  "ROCR_VISIBLE_DEVICES=1 HIP_VISIBLE_DEVICES=0" },
	};

	row_foreach(row, rows) {
		environment_is(row->environment);

		struct mask mask = seen_by(machine_with(0, 2), "amd");

		check_text(row->environment, mask.source, row->source);
		check_int(row->environment, mask.means_none, row->means_none);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		sysroot_test(under_mps_cuda_gets_uuids_unless_told),
		cmocka_unit_test(cuda_gets_indices_in_bus_order),
		cmocka_unit_test(cuda_gets_whole_uuids_on_request),
		cmocka_unit_test(numbers_follow_the_runtimes_order_where_it_is_known),
		cmocka_unit_test(amd_gets_one_list_in_three_variables_and_none_for_rocr),
		cmocka_unit_test(amd_gets_uuids_for_rocr_and_counts_from_zero_above),
		cmocka_unit_test(a_shared_or_missing_amd_uuid_gives_way_to_the_number),
		cmocka_unit_test(the_other_vendors_gpus_are_hidden),
		cmocka_unit_test(what_is_written_reads_back_as_the_same_gpus),
		cmocka_unit_test(no_gpus_is_an_empty_value_since_unset_means_all),
		cmocka_unit_test(a_mask_says_where_it_came_from_and_whether_it_means_none),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
