/* The judgements that no simulated runtime calls for. */
#include "unit.h"

#include "gpu/pci.h"
#include "verify/judge.h"
#include "verify/sighting.h"

/* A sound trial of GPU 1, of two of NVIDIA's. */
static struct evidence sound_evidence(void)
{
	struct evidence evidence = {
		.mask = list_of("1"),
		.sighting.count = 1,
		.pinned.listed = set_of("1"),
		.allocated.listed = set_of("1"),
		.gained_bytes[1] = reading_of(TRIAL_BYTES),
		.aftermath.left_bytes[1] = reading_of(0),
	};

	text_set(evidence.sighting.devices[0].uuid, text_after(NVIDIA_1, "GPU-"));
	return evidence;
}

/* The results of the four checks, and whether they are proof. */
static void expect(const struct evidence *evidence, const char *results, bool proven)
{
	scoped(checks_clear) struct checks checks = { 0 };
	struct court court = { &cuda_runtime, machine_with(2, 0), &checks };
	char buffer[32];
	struct text text = TEXT(buffer);

	assert_int_equal(judge_trial(&court, evidence), proven);
	for (size_t i = 0; i < checks.count; i++) {
		text_separate(&text, " ");
		text_add(&text, "%s", check_result_name(checks.items[i].result));
	}
	assert_string_equal(buffer, results);
}

static void a_gain_is_measured_in_64_bits(void **state)
{
	struct evidence evidence = sound_evidence();

	expect(&evidence, "pass pass pass pass", true);
	evidence.gained_bytes[1] = reading_of(4 * GIB);
	expect(&evidence, "pass pass pass pass", true);
	evidence.gained_bytes[1] = reading_of(TRIAL_BYTES - 1);
	expect(&evidence, "pass pass fail pass", false);
}

static void a_refused_allocation_proves_nothing_but_does_not_hide_a_stray(void **state)
{
	struct evidence evidence = sound_evidence();

	evidence.allocating.kind = MISHAP_REFUSED;
	expect(&evidence, "pass pass skip pass", false);
	evidence.allocated.listed = set_of("0,1");
	expect(&evidence, "pass pass fail pass", false);
}

static void a_runtime_that_starts_only_without_a_mask_fails(void **state)
{
	struct evidence evidence = { .mask = list_of("1"), .sighting.mishap.kind = MISHAP_REFUSED };

	expect(&evidence, "fail skip skip skip", false);
}

static void memory_left_over_may_be_a_neighbours(void **state)
{
	struct evidence evidence = sound_evidence();

	evidence.aftermath.left_bytes[1] = reading_of(4 * GIB);
	expect(&evidence, "pass pass pass fail", true);
	assert_true(judge_is_harmful(&evidence));
	evidence.aftermath.crowded = true;
	expect(&evidence, "pass pass pass warn", true);
	assert_false(judge_is_harmful(&evidence));
	evidence.aftermath.presence.blind = set_of("1");
	expect(&evidence, "pass pass pass skip", true);
}

static void a_device_is_matched_by_all_that_is_known_of_it(void **state)
{
	const struct {
		const char *uuid;
		struct reading pci;
		const char *gpus;
	} table[] = {
		{ "b0c2000000000001", reading_of(pci_address(0, 0x1b, 0, 0)), "1" },
		{ "", reading_of(pci_address(0, 0x1b, 0, 3)), "1" },
		{ "b0a1000000000000", { 0 }, "0" },
		{ "b0a1000000000000", reading_of(pci_address(0, 0x1b, 0, 0)), "" },
		{ "", reading_of(pci_address(1, 0x1b, 0, 0)), "" },
		{ "", { 0 }, "" },
	};

	row_foreach(row, table) {
		struct runtime_device device = { .pci = row->pci };

		text_set(device.uuid, row->uuid);
		check_text(row->uuid, set_text(sighting_match(machine_with(0, 2), &device)).text,
			   row->gpus);
	}
}

static enum check_result result_of_survey(const char *first, const char *second)
{
	scoped(checks_clear) struct checks checks = { 0 };
	struct court court = { &cuda_runtime, machine_with(2, 0), &checks };
	struct sighting sighting = { .count = second ? 2 : 1 };

	text_set(sighting.devices[0].uuid, text_after(first, "GPU-"));
	text_set(sighting.devices[1].uuid, second ? text_after(second, "GPU-") : "");
	assert_true(judge_survey(&court, 0, &sighting));
	return checks.items[0].result;
}

static void with_no_mask_the_devices_are_the_machine_in_any_order(void **state)
{
	assert_int_equal(result_of_survey(NVIDIA_1, NVIDIA_0), CHECK_PASS);
	assert_int_equal(result_of_survey(NVIDIA_0, NULL), CHECK_FAIL);
	assert_int_equal(result_of_survey(NVIDIA_0, NVIDIA_0), CHECK_FAIL);
	assert_int_equal(result_of_survey(NVIDIA_0, NVIDIA_2), CHECK_FAIL);
}

static void a_refusal_that_breaks_the_allocator_is_not_clean(void **state)
{
	scoped(checks_clear) struct checks checks = { 0 };
	struct court court = { &cuda_runtime, machine_with(1, 0), &checks };
	struct edge_answer answer = { .code = RUNTIME_OUT_OF_MEMORY, .recovered = true };

	judge_edge(&court, EDGE_HUGE_SIZE, &answer);
	answer.recovered = false;
	judge_edge(&court, EDGE_HUGE_SIZE, &answer);
	assert_int_equal(checks.items[0].result, CHECK_PASS);
	assert_int_equal(checks.items[1].result, CHECK_FAIL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_gain_is_measured_in_64_bits),
		cmocka_unit_test(a_refused_allocation_proves_nothing_but_does_not_hide_a_stray),
		cmocka_unit_test(a_runtime_that_starts_only_without_a_mask_fails),
		cmocka_unit_test(memory_left_over_may_be_a_neighbours),
		cmocka_unit_test(a_device_is_matched_by_all_that_is_known_of_it),
		cmocka_unit_test(with_no_mask_the_devices_are_the_machine_in_any_order),
		cmocka_unit_test(a_refusal_that_breaks_the_allocator_is_not_clean),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
