#include "lock/fit.h"
#include "lock/placement.h"
#include "unit.h"

/* Each string has a character for each GPU; those with the same one belong together. */
static struct snapshot *machine_like(const char *models, const char *links, const char *nodes)
{
	struct snapshot *machine = machine_with((unsigned int)strlen(models), 0);

	for (unsigned int i = 0; models[i]; i++) {
		struct gpu *gpu = &machine->gpus[i];

		text_format(gpu->is.name, "%c", models[i]);
		gpu->links.numa_node = (struct reading){ nodes[i] != '-', (uint64_t)nodes[i] };
		for (unsigned int earlier = 0; earlier < i; earlier++)
			if (links[i] != '-' && links[i] == links[earlier])
				gpu_set_add(&gpu->links.peers, earlier);
	}
	return machine;
}

static void likeness_comes_before_links_numa_and_indices(void **state)
{
	static const struct {
		const char *models, *links, *nodes;
		unsigned int count;
		const char *chosen;
	} rows[] = {
		{ "aaaa", "----", "----", 2, "2,3" },
		{ "abab", "----", "0011", 2, "1,3" },
		{ "aabc", "--xx", "0011", 2, "0,1" },
		{ "aabc", "xx--", "0011", 1, "3" },
		{ "aabc", "----", "----", 3, "0,1,3" },
		{ "aaaa", "x-x-", "0111", 2, "0,2" },
		{ "aaaa", "----", "0001", 2, "1,2" },
		{ "aaaa", "----", "00--", 2, "0,1" },
		{ "aaaaaa", "xxyy--", "001111", 4, "0,1,2,3" },
		{ "aaaaaa", "xxyyzz", "000011", 4, "0,1,2,3" },
		{ "aaaaaaaaaaaaaaaaaaaa", "xxx-----------------", "00000000001111111111", 3,
		  "0,1,2" },
		{ "aaaaaaaaaaaaaaaaaaaa", "--------------------", "--------------------", 2,
		  "18,19" },
	};

	row_foreach(row, rows) {
		const struct snapshot *machine = machine_like(row->models, row->links, row->nodes);
		struct gpu_set all = gpu_set_first(machine->gpu_count);

		check_text(row->links, set_text(placement_choose(machine, all, row->count)).text,
			   row->chosen);
	}
}

static void any_number_is_chosen_from_the_candidates(void **state)
{
	struct snapshot *machine = machine_with(64, 0);
	uint64_t seed = 1;

	for (unsigned int count = 1; count <= 40; count++) {
		struct gpu_set candidates = { 0 };

		for (unsigned int i = 0; i < machine->gpu_count; i++)
			machine->gpus[i].links.hive = random_below(&seed, 4);
		while (gpu_set_count(candidates) < count + count % 7 * 4)
			gpu_set_add(&candidates, (unsigned int)random_below(&seed, 64));

		struct gpu_set chosen = placement_choose(machine, candidates, count);

		assert_int_equal(gpu_set_count(chosen), count);
		assert_true(gpu_set_within(chosen, candidates));
	}
}

static void a_model_is_matched_by_its_words(void **state)
{
	static const struct {
		const char *name, *wanted;
		bool fits;
	} rows[] = {
		{ "NVIDIA A100-SXM4-80GB", "a100", true },
		{ "NVIDIA A100-SXM4-80GB", "A100 80gb", true },
		{ "NVIDIA A100 80GB PCIe", "a100-pcie", true },
		{ "NVIDIA A100-SXM4-80GB", "h100, a100", true },
		{ "NVIDIA GeForce RTX 4090", "rtx4090", true },
		{ "NVIDIA GeForce RTX 4090", "4090", true },
		{ "AMD Instinct MI300X", "mi300", true },
		{ "NVIDIA H100 80GB HBM3 MIG 1g.10gb", "1g.10gb", true },
		{ "NVIDIA A100-SXM4-80GB", "A10", false },
		{ "NVIDIA A100-SXM4-40GB", "A100 80GB", false },
		{ "NVIDIA RTX A1000", "A100", false },
		{ "NVIDIA L40S", "L4", false },
		{ "NVIDIA GH200 480GB", "H200", false },
		{ "NVIDIA H100", ",", false },
		{ "", "h100", false },
	};

	row_foreach(row, rows)
		check_int(row->wanted, fit_name(row->name, row->wanted), row->fits);
}

static void a_card_has_the_size_that_it_is_sold_with(void **state)
{
	static const struct {
		const char *name;
		uint64_t shown_mib, sold_gib;
	} rows[] = {
		{ "H100", 81559, 80 },	   { "A100", 40960, 40 },     { "T4", 15360, 16 },
		{ "A10G", 23028, 24 },	   { "P400", 1998, 2 },	      { "RTX 3080", 10240, 10 },
		{ "2080 Ti", 11264, 11 },  { "RTX 4000", 20475, 20 }, { "2g.20gb", 19968, 20 },
		{ "MI300X", 196592, 192 },
	};

	row_foreach(row, rows)
		check_int(row->name, fit_sold_bytes(row->shown_mib * MIB), row->sold_gib * GIB);
	assert_int_equal(fit_sold_bytes(512 * MIB), 512 * MIB);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(likeness_comes_before_links_numa_and_indices),
		cmocka_unit_test(any_number_is_chosen_from_the_candidates),
		cmocka_unit_test(a_model_is_matched_by_its_words),
		cmocka_unit_test(a_card_has_the_size_that_it_is_sold_with),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
