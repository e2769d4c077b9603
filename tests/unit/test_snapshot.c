#include "gpu/snapshot.h"
#include "unit.h"

/* GPU 0 has 1000 MiB in use, of which 100 are the driver's and 300 are one process's. */
static struct snapshot *partly_explained(void)
{
	struct snapshot *machine = machine_with(2, 0);

	machine->gpus[0].used_bytes = reading_of(1000 * MIB);
	machine->gpus[0].overhead_bytes = 100 * MIB;
	snapshot_note_usage(machine, 0, 41)->memory_bytes = reading_of(300 * MIB);
	return machine;
}

static void memory_is_explained_by_the_driver_and_this_gpus_processes(void **state)
{
	struct snapshot *machine = partly_explained();

	snapshot_note_usage(machine, 0, 42)->memory_bytes = reading_of(200 * MIB);
	snapshot_note_usage(machine, 1, 41)->memory_bytes = reading_of(50 * MIB);
	snapshot_note_usage(machine, 1, 43);

	struct reading left = snapshot_unexplained_bytes(machine, 0, false);

	assert_true(left.known);
	assert_int_equal(left.value, 400 * MIB);
}

/* The figures are not read at one instant. */
static void more_explained_than_used_leaves_zero(void **state)
{
	struct snapshot *machine = partly_explained();

	snapshot_note_usage(machine, 0, 42)->memory_bytes = reading_of(GIB);

	struct reading left = snapshot_unexplained_bytes(machine, 0, false);

	assert_true(left.known);
	assert_int_equal(left.value, 0);
}

static void unknown_use_leaves_an_unknown_rest(void **state)
{
	struct snapshot *machine = partly_explained();

	machine->gpus[0].used_bytes = (struct reading){ 0 };
	assert_false(snapshot_unexplained_bytes(machine, 0, false).known);
	assert_false(snapshot_unexplained_bytes(machine, 0, true).known);
}

static void a_process_with_no_figure_explains_nothing_where_others_may_hide(void **state)
{
	struct snapshot *machine = partly_explained();

	snapshot_note_usage(machine, 0, 42);
	assert_false(snapshot_unexplained_bytes(machine, 0, false).known);
	assert_true(snapshot_unexplained_bytes(machine, 0, true).known);
	assert_int_equal(snapshot_unexplained_bytes(machine, 0, true).value, 600 * MIB);
}

static void a_process_has_one_entry_on_each_gpu(void **state)
{
	struct snapshot *machine = machine_with(2, 0);
	const struct usage *first = snapshot_note_usage(machine, 0, 41);

	snapshot_note_usage(machine, 0, 42);
	assert_ptr_equal(snapshot_note_usage(machine, 0, 41), first);
	assert_ptr_not_equal(snapshot_note_usage(machine, 1, 41), first);
	assert_int_equal(machine->usage_count, 3);
}

static void a_full_snapshot_takes_no_new_process(void **state)
{
	struct snapshot *machine = machine_with(GPU_MAX, 0);
	const unsigned int each = USAGE_MAX / GPU_MAX;

	for (unsigned int i = 0; i < USAGE_MAX; i++)
		assert_non_null(snapshot_note_usage(machine, i / each, (pid_t)(1 + i % each)));
	assert_null(snapshot_note_usage(machine, GPU_MAX - 1, 9999));
	assert_non_null(snapshot_note_usage(machine, GPU_MAX - 1, 1));
}

static void a_lost_gpu_is_not_found_by_its_empty_id(void **state)
{
	struct snapshot *machine = machine_with(2, 0);

	machine->gpus[0].is.id[0] = '\0';
	assert_int_equal(snapshot_find(machine, ""), -ENOENT);
	assert_int_equal(snapshot_find(machine, NVIDIA_1), 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(memory_is_explained_by_the_driver_and_this_gpus_processes),
		cmocka_unit_test(more_explained_than_used_leaves_zero),
		cmocka_unit_test(unknown_use_leaves_an_unknown_rest),
		cmocka_unit_test(a_process_with_no_figure_explains_nothing_where_others_may_hide),
		cmocka_unit_test(a_process_has_one_entry_on_each_gpu),
		cmocka_unit_test(a_full_snapshot_takes_no_new_process),
		cmocka_unit_test(a_lost_gpu_is_not_found_by_its_empty_id),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
