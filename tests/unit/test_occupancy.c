#include "lock/occupancy.h"
#include "unit.h"

enum {
	XORG = 10,
	GAME,
	PYTHON,
	STRANGER,
};

static struct process_ref game_lineage[] = { { GAME, 7 }, { 2, 5 } };

static struct tenant tenants[] = {
	{ XORG, TENANT_KNOWN, .is.name = "Xorg" },
	{ GAME, TENANT_KNOWN, .is.name = "game", .lineage = { game_lineage, 2 } },
	{ PYTHON, TENANT_KNOWN, .is.name = "python" },
};

/* Two idle GPUs on the host, with no lease and the default tolerance. */
struct setting {
	struct snapshot *machine;
	struct census census;
	struct board board;
	struct tolerance tolerance;
};

static struct setting idle(void)
{
	return (struct setting){ machine_with(2, 0), { tenants, ARRAY_SIZE(tenants) } };
}

static struct usage *run_on(struct setting *setting, unsigned int gpu, pid_t pid,
			    unsigned int kinds)
{
	struct usage *usage = snapshot_note_usage(setting->machine, gpu, pid);

	usage->kinds = kinds;
	usage->memory_bytes = reading_of(GIB);
	setting->machine->gpus[gpu].used_bytes.value += GIB;
	return usage;
}

static struct occupancy look(const struct setting *setting, unsigned int gpu)
{
	const struct scene scene = { setting->machine, &setting->census, &setting->board,
				     &setting->tolerance };

	return occupancy_of(&scene, gpu);
}

static void a_process_makes_only_its_own_gpu_busy(void **state)
{
	struct setting setting = idle();

	run_on(&setting, 1, XORG, USAGE_GRAPHICS);

	const struct usage *first = run_on(&setting, 1, PYTHON, USAGE_COMPUTE);

	run_on(&setting, 1, STRANGER, USAGE_COMPUTE);
	assert_int_equal(look(&setting, 0).state, OCCUPANCY_FREE);
	assert_int_equal(look(&setting, 1).state, OCCUPANCY_BUSY);
	assert_ptr_equal(look(&setting, 1).first, first);
	assert_int_equal(look(&setting, 1).process_count, 2);
	assert_int_equal(look(&setting, 1).unexplained_bytes, 0);
}

static void a_gpu_that_could_not_be_inspected_is_never_free(void **state)
{
	struct setting setting = idle();

	setting.machine->gpus[0].sampled = false;
	text_set(setting.machine->gpus[1].fault, "it is lost");
	assert_int_equal(look(&setting, 0).state, OCCUPANCY_UNKNOWN);
	assert_int_equal(look(&setting, 1).state, OCCUPANCY_UNKNOWN);

	setting = idle();
	setting.machine->gpus[0].processes_known = false;
	setting.machine->gpus[0].used_bytes.known = false;
	assert_int_equal(look(&setting, 0).state, OCCUPANCY_UNKNOWN);
}

static void without_a_process_list_memory_decides(void **state)
{
	struct setting setting = idle();

	setting.machine->gpus[0].processes_known = setting.machine->gpus[1].processes_known = false;
	setting.machine->gpus[1].used_bytes = reading_of(GIB);
	assert_int_equal(look(&setting, 0).state, OCCUPANCY_FREE);
	assert_int_equal(look(&setting, 1).state, OCCUPANCY_BUSY);
}

static void more_unexplained_memory_than_is_tolerated_is_use(void **state)
{
	struct setting setting = idle();
	struct gpu *gpu = &setting.machine->gpus[0];

	gpu->overhead_bytes = 600 * MIB;
	gpu->used_bytes = reading_of((600 + 256) * MIB);
	assert_int_equal(look(&setting, 0).state, OCCUPANCY_FREE);
	assert_int_equal(look(&setting, 0).unexplained_bytes, 0);

	gpu->used_bytes.value++;
	assert_int_equal(look(&setting, 0).state, OCCUPANCY_BUSY);
	assert_int_equal(look(&setting, 0).unexplained_bytes, 256 * MIB + 1);
	assert_null(look(&setting, 0).first);

	setting.tolerance.memory_bytes = reading_of(GIB);
	assert_int_equal(look(&setting, 0).state, OCCUPANCY_FREE);
}

static void in_a_container_a_tolerated_process_with_no_figure_covers_for_nobody(void **state)
{
	struct setting setting = idle();

	run_on(&setting, 0, XORG, USAGE_GRAPHICS)->memory_bytes = (struct reading){ 0 };
	assert_int_equal(look(&setting, 0).state, OCCUPANCY_FREE);
	setting.census.in_container = true;
	assert_int_equal(look(&setting, 0).state, OCCUPANCY_BUSY);
}

static void drawing_is_tolerated_only_beside_a_display_server(void **state)
{
	struct setting setting = idle();

	run_on(&setting, 0, XORG, USAGE_GRAPHICS);
	run_on(&setting, 0, GAME, USAGE_GRAPHICS);
	run_on(&setting, 1, GAME, USAGE_GRAPHICS);
	assert_int_equal(look(&setting, 0).state, OCCUPANCY_FREE);
	assert_int_equal(look(&setting, 1).state, OCCUPANCY_BUSY);

	setting.tolerance.no_defaults = true;
	assert_int_equal(look(&setting, 0).process_count, 2);
}

static void drawing_is_not_tolerated_of_one_that_also_computes(void **state)
{
	struct setting setting = idle();

	run_on(&setting, 0, XORG, USAGE_GRAPHICS);
	run_on(&setting, 0, GAME, USAGE_GRAPHICS | USAGE_COMPUTE);
	assert_int_equal(look(&setting, 0).state, OCCUPANCY_BUSY);
}

static void drawing_is_not_tolerated_of_a_leased_job(void **state)
{
	struct posting lease = {
		.claim = { .state = CLAIM_HELD, .gpus = set_of("1"), .root = game_lineage[1] },
		.local = true,
	};
	struct setting setting = idle();

	setting.board = (struct board){ &lease, 1 };
	run_on(&setting, 0, XORG, USAGE_GRAPHICS);
	run_on(&setting, 0, GAME, USAGE_GRAPHICS);
	assert_int_equal(look(&setting, 0).state, OCCUPANCY_BUSY);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_process_makes_only_its_own_gpu_busy),
		cmocka_unit_test(a_gpu_that_could_not_be_inspected_is_never_free),
		cmocka_unit_test(without_a_process_list_memory_decides),
		cmocka_unit_test(more_unexplained_memory_than_is_tolerated_is_use),
		cmocka_unit_test(
			in_a_container_a_tolerated_process_with_no_figure_covers_for_nobody),
		cmocka_unit_test(drawing_is_tolerated_only_beside_a_display_server),
		cmocka_unit_test(drawing_is_not_tolerated_of_one_that_also_computes),
		cmocka_unit_test(drawing_is_not_tolerated_of_a_leased_job),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
