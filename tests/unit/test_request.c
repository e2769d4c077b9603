#include "lock/request.h"
#include "unit.h"

#define CUDA "CUDA_VISIBLE_DEVICES="
#define HIP "HIP_VISIBLE_DEVICES="
#define SLURM "SLURM_JOB_ID=14 "

struct grant {
	const char *environment;
	struct request request;
	unsigned int count;
	const char *eligible;
};

struct refusal {
	const char *environment;
	struct request request;
	const char *cause;
};

/* @outer_gpus is NULL outside a lease. */
static int resolve(const struct snapshot *machine, const char *outer_gpus,
		   const struct request *request, struct error *error, struct demand *ret)
{
	const struct claim outer = { "7f3a9c", CLAIM_HELD, .gpus = set_of(outer_gpus) };

	return request_resolve(request, machine, outer_gpus ? &outer : NULL, error, ret);
}

static void check_grant(const struct snapshot *machine, const char *outer_gpus,
			const struct grant *row)
{
	struct demand demand = { 0 };
	struct error error = { "" };
	char input[256];

	text_format(input, "%s, count %u, ids %s", row->environment, row->request.count,
		    row->request.ids ?: "none");
	environment_is(row->environment);
	if (resolve(machine, outer_gpus, &row->request, &error, &demand) < 0)
		fail_msg("%s: %s", input, error.text);
	check_int(input, demand.count, row->count);
	check_text(input, list_text(demand.eligible).text, row->eligible);
}

static void check_refusal(const struct snapshot *machine, const char *outer_gpus,
			  const struct refusal *row)
{
	struct demand demand;
	struct error error = { "" };

	environment_is(row->environment);
	check_int(row->cause, resolve(machine, outer_gpus, &row->request, &error, &demand) < 0,
		  true);
	check_contains(row->environment, error.text, row->cause);
}

static void with_no_mask_any_gpu_will_do_and_one_is_the_default(void **state)
{
	static const struct grant rows[] = {
		{ "", { 0 }, 1, "0,1,2,3" },	       { "", { 3 }, 3, "0,1,2,3" },
		{ "", { REQUEST_ALL }, 4, "0,1,2,3" }, { "", { .ids = "3,1" }, 2, "3,1" },
		{ "", { 1, "3,1" }, 1, "3,1" },
	};

	row_foreach(row, rows)
		check_grant(machine_with(4, 0), NULL, row);
}

static void an_inherited_mask_is_taken_whole_or_chosen_within(void **state)
{
	static const struct grant rows[] = {
		{ CUDA "3,1", { 0 }, 2, "1,3" },
		{ CUDA "3,1", { 1 }, 1, "1,3" },
		{ CUDA "3,1", { REQUEST_ALL }, 2, "1,3" },
		{ CUDA NVIDIA_2, { 0 }, 1, "2" },
		{ CUDA "1,x,2", { 0 }, 1, "1" },
		{ CUDA, { 0 }, 0, "" },
		{ CUDA "-1", { 0 }, 0, "" },
		{ HIP "1", { 0 }, 1, "0,1,2,3" },
	};

	row_foreach(row, rows)
		check_grant(machine_with(4, 0), NULL, row);
}

static void ids_and_ignore_mask_override_the_mask(void **state)
{
	static const struct grant rows[] = {
		{ CUDA "3,1", { .ids = "0" }, 1, "0" },
		{ CUDA "3,1", { .ignore_mask = true }, 1, "0,1,2,3" },
		{ CUDA, { 2, .ignore_mask = true }, 2, "0,1,2,3" },
		{ "SLURM_JOB_ID= " CUDA "3", { .ids = "0" }, 1, "0" },
	};

	row_foreach(row, rows)
		check_grant(machine_with(4, 0), NULL, row);
}

static void under_slurm_the_mask_binds(void **state)
{
	static const struct grant grants[] = {
		{ SLURM CUDA "2,3", { .ids = "3" }, 1, "3" },
		{ SLURM CUDA "2,3", { 1, .ignore_mask = true }, 1, "2,3" },
	};
	static const struct refusal refusals[] = {
		{ SLURM CUDA "2,3",
		  { .ids = "0" },
		  "outside " CUDA "2,3, which binds inside a Slurm" },
		{ SLURM CUDA "2,3",
		  { 3, .ignore_mask = true },
		  CUDA "2,3 leaves 2 of this machine's 4" },
	};

	row_foreach(row, grants)
		check_grant(machine_with(4, 0), NULL, row);
	row_foreach(row, refusals)
		check_refusal(machine_with(4, 0), NULL, row);
}

static void a_request_inside_a_lease_draws_from_it(void **state)
{
	static const struct grant grants[] = {
		{ CUDA "1,2", { 0 }, 2, "1,2" },
		{ CUDA "1,2", { 1 }, 1, "1,2" },
		{ CUDA "1,2", { .ids = "2" }, 1, "2" },
		{ CUDA "2", { 1, .ignore_mask = true }, 1, "2" },
		{ CUDA "0,1,2,3", { REQUEST_ALL }, 2, "1,2" },
		{ "", { 0 }, 1, "1,2" },
	};
	static const struct refusal refusals[] = {
		{ CUDA "1,2", { 3 }, "inside lease 7f3a9c, which has 2" },
		{ CUDA "1,2", { .ids = "0" }, "GPU 0 is not part of lease 7f3a9c (GPU 1,2)" },
		{ CUDA "2", { .ids = "1" }, "binds inside a lease" },
		{ CUDA "0", { 0 }, CUDA "0 leaves 0 of the outer lease's 2" },
	};

	row_foreach(row, grants)
		check_grant(machine_with(4, 0), "1,2", row);
	row_foreach(row, refusals)
		check_refusal(machine_with(4, 0), "1,2", row);
}

static void a_lease_is_of_one_vendor(void **state)
{
	static const struct grant grants[] = {
		{ "", { 0 }, 1, "0,1" },
		{ "", { 3 }, 3, "2,3,4" },
		{ "", { REQUEST_ALL }, 3, "2,3,4" },
		{ "", { .vendor = "AMD" }, 1, "2,3,4" },
		{ "", { .ids = "4,2" }, 2, "4,2" },
		{ HIP "1", { 0 }, 1, "3" },
		{ HIP, { 0 }, 1, "0,1" },
		{ CUDA "1", { 0 }, 1, "1" },
		{ CUDA, { 0 }, 0, "" },
	};
	static const struct refusal refusals[] = {
		{ "", { 4 }, "this machine has 3 of one vendor" },
		{ "", { .ids = "1,2" }, "a lease is of one vendor" },
	};

	row_foreach(row, grants)
		check_grant(machine_with(2, 3), NULL, row);
	row_foreach(row, refusals)
		check_refusal(machine_with(2, 3), NULL, row);
}

static void an_unknown_vendor_has_no_gpus(void **state)
{
	check_refusal(machine_with(4, 0), NULL,
		      &(struct refusal){ "", { .vendor = "acme" }, "has no acme GPU" });
}

static void an_id_of_another_vendor_than_asked_for_blames_the_option(void **state)
{
	static const struct refusal row = { "", { .ids = "2", .vendor = "nvidia" }, "--vendor" };

	check_refusal(machine_with(2, 3), NULL, &row);
}

static void what_can_never_be_met_is_refused_with_its_cause(void **state)
{
	static const struct refusal rows[] = {
		{ "", { 5 }, "5 GPUs were asked for, but this machine has 4; ask for at most 4" },
		{ "", { 3, "0,1" }, "--gpu-ids names 2" },
		{ "", { .ids = "4" }, "there is no GPU 4" },
		{ "", { .vendor = "amd" }, "has no amd GPU" },
		{ CUDA "0,1",
		  { 3 },
		  "leaves 2 of this machine's 4 GPUs; change or unset it, or add" },
		{ CUDA, { 1 }, CUDA "'' leaves 0" },
		{ CUDA, { REQUEST_ALL }, CUDA "'' leaves 0" },
		{ CUDA "0,0", { 0 }, CUDA "0,0 leaves 0" },
		{ CUDA "7", { 0 }, CUDA "7 leaves 0" },
	};

	row_foreach(row, rows)
		check_refusal(machine_with(4, 0), NULL, row);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(with_no_mask_any_gpu_will_do_and_one_is_the_default),
		cmocka_unit_test(an_inherited_mask_is_taken_whole_or_chosen_within),
		cmocka_unit_test(ids_and_ignore_mask_override_the_mask),
		cmocka_unit_test(under_slurm_the_mask_binds),
		cmocka_unit_test(a_request_inside_a_lease_draws_from_it),
		cmocka_unit_test(a_lease_is_of_one_vendor),
		cmocka_unit_test(an_unknown_vendor_has_no_gpus),
		cmocka_unit_test(an_id_of_another_vendor_than_asked_for_blames_the_option),
		cmocka_unit_test(what_can_never_be_met_is_refused_with_its_cause),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
