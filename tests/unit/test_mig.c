/* Masks, selectors and requests on a machine with MIG instances. */
#include "gpu/cuda_mask.h"
#include "lock/request.h"
#include "unit.h"

#define CUDA "CUDA_VISIBLE_DEVICES="

/* Two NVIDIA cards, of which the first @split have two instances each, numbered from 2. */
static struct snapshot *machine_split(unsigned int split)
{
	struct snapshot *machine = machine_with(2, 0);

	for (unsigned int i = 0; i < 2 * split; i++) {
		struct gpu *card = &machine->gpus[i / 2], *gpu = &machine->gpus[machine->gpu_count];

		card->partitioned = true;
		*gpu = (struct gpu){ .is = card->is };
		gpu->is.has_parent = true;
		gpu->is.parent = i / 2;
		gpu->is.gpu_instance = 9 + i % 2;
		text_format(gpu->is.uuid, "MIG-c%u000000-ffff-4a5b-8c6d-0123456789ab",
			    machine->gpu_count++);
		text_set(gpu->is.id, gpu->is.uuid);
	}
	return machine;
}

static void a_mask_names_instances_by_uuid_or_by_place(void **state)
{
	static const struct mask_case rows[] = {
		{ "MIG-c3", "3" },
		{ "MIG-c5,MIG-c2", "5,2" },
		{ "MIG-c", "" },
		{ "MIG-", "" },
		{ "MIG-c2,MIG-c2", "" },
		{ "MIG-c2,1", "2" },
		{ "1,MIG-c2", "1" },
		{ "GPU-c2", "" },
		{ "2", "" },
		{ "MIG-" NVIDIA_1 "/10/0,MIG-GPU-a1b/9/0", "5,2" },
		{ "MIG-" NVIDIA_1 "/1/0", "" },
		{ "MIG-" NVIDIA_1 "/9/01", "" },
		{ "MIG-" NVIDIA_1 ",/9/0", "" },
	};

	row_foreach(row, rows) {
		struct gpu_list gpus = list_of("0,1");

		cuda_mask_filter(machine_split(2), row->value, &gpus);
		check_text(row->value, list_text(gpus).text, row->visible);
	}
}

/* "COUNT of ELIGIBLE", or why not. */
static struct error answer(const struct snapshot *machine, const struct request *request)
{
	struct demand demand;
	struct error error;

	if (request_resolve(request, machine, NULL, &error, &demand) == 0)
		error_format(&error, "<%u of %s>", demand.count, list_text(demand.eligible).text);
	return error;
}

static void instances_are_granted_if_named_or_if_there_is_nothing_else(void **state)
{
	static const struct {
		unsigned int split;
		const char *environment;
		struct request request;
		const char *answer;
	} rows[] = {
		{ 1, "", { 0 }, "<1 of 1>" },
		{ 1, "", { REQUEST_ALL }, "<1 of 1>" },
		{ 1, "", { 2 }, "MIG mode on GPU 0 there are too few whole GPUs (1)" },
		{ 1, CUDA "0,1", { 0 }, "<1 of 1>" },
		{ 1, CUDA "0", { 0 }, "<1 of 2,3>" },
		{ 1, CUDA "MIG-c3,MIG-c2", { 0 }, "<2 of 2,3>" },
		{ 1, CUDA "MIG-c3,MIG-c2", { 1 }, "<1 of 2,3>" },
		{ 1, CUDA "MIG-c9", { 0 }, "leaves 0" },
		{ 1, "SLURM_JOB_ID=1 " CUDA "MIG-c3", { .ids = "2" }, "GPU 2 is outside" },
		{ 1, "", { .ids = "mig-C3,c2" }, "<2 of 3,2>" },
		{ 1, "", { .ids = "1a:00.0" }, "name one of its instances, GPU 2,3" },
		{ 1, "", { .ids = "1,2" }, "one kind only" },
		{ 2, "", { 0 }, "<1 of 2,3,4,5>" },
		{ 2, "", { REQUEST_ALL }, "<4 of 2,3,4,5>" },
		{ 2, "", { 2 }, "CUDA gives a process only one instance" },
		{ 2, "", { 2, "2-5" }, "<2 of 2,3,4,5>" },
	};

	row_foreach(row, rows) {
		environment_is(row->environment);
		check_contains(row->environment,
			       answer(machine_split(row->split), &row->request).text, row->answer);
	}
}

static void nobody_waits_for_a_destroyed_instance(void **state)
{
	struct snapshot *machine = machine_split(2);

	environment_is("");
	machine->gpus[3].destroyed = true;
	check_text("all", answer(machine, &(struct request){ REQUEST_ALL }).text, "<3 of 2,4,5>");
	check_contains("3", answer(machine, &(struct request){ .ids = "3" }).text, "destroyed");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_mask_names_instances_by_uuid_or_by_place),
		cmocka_unit_test(instances_are_granted_if_named_or_if_there_is_nothing_else),
		cmocka_unit_test(nobody_waits_for_a_destroyed_instance),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
