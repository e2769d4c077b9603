#include "gpu/backend.h"
#include "lock/request.h"
#include "unit.h"

#define ZE "ZE_AFFINITY_MASK="

static struct snapshot *machine_of(unsigned int nvidia_count, bool integrated,
				   unsigned int card_count, unsigned int tiles)
{
	struct snapshot *machine = machine_with(nvidia_count, 0);

	machine_add_intel(machine, integrated, card_count, tiles);
	return machine;
}

static void check_visible(const struct snapshot *machine, const struct mask_case *row)
{
	struct mask mask;

	environment_is(row->value);
	mask_read(machine, (unsigned int)backend_find("intel"), &mask);
	check_text(row->value, list_text(mask.visible).text, row->visible);
}

static void the_mask_selects_and_never_reorders(void **state)
{
	static const struct mask_case rows[] = {
		{ "", "0,1,2" },     { ZE, "0,1,2" },	{ ZE "default", "0,1,2" },
		{ ZE "2,0", "0,2" }, { ZE "1,1", "1" }, { ZE "7,1", "1" },
		{ ZE "1.0", "1" },   { ZE "-1", "" },
	};

	row_foreach(row, rows)
		check_visible(machine_of(0, false, 3, 1), row);
}

static void cards_come_before_the_processors_graphics_unless_pci_order_is_asked_for(void **state)
{
	static const struct mask_case rows[] = {
		{ ZE "0", "1" },
		{ ZE "2", "0" },
		{ ZE "0 ZE_ENABLE_PCI_ID_DEVICE_ORDER=1", "0" },
	};

	row_foreach(row, rows)
		check_visible(machine_of(0, true, 2, 1), row);
}

static void each_tile_has_a_number_unless_cards_are_composite(void **state)
{
	const struct snapshot *machine = machine_of(0, false, 3, 2);
	struct gpu_list lease = list_of("2,1");

	check_visible(machine, &(struct mask_case){ ZE "1,4", "0,2" });
	assert_int_equal(mask_write(machine, &lease, MASK_DEFAULT), 0);
	assert_string_equal(variable("ZE_AFFINITY_MASK"), "2,3,4,5");
	assert_string_equal(variable("ZE_FLAT_DEVICE_HIERARCHY"), "FLAT");

	check_visible(machine,
		      &(struct mask_case){ ZE "1.1 ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE", "1" });
	assert_int_equal(mask_write(machine, &lease, MASK_DEFAULT), 0);
	assert_string_equal(variable("ZE_AFFINITY_MASK"), "1,2");
}

static void intel_is_picked_only_alone_or_by_name_and_its_cards_first(void **state)
{
	static const struct {
		unsigned int nvidia_count, card_count;
		const char *environment;
		struct request request;
		const char *eligible;
	} rows[] = {
		{ 1, 0, "", { 0 }, "0" },
		{ 1, 0, ZE "0", { 0 }, "0" },
		{ 1, 0, "CUDA_VISIBLE_DEVICES=", { 0 }, "" },
		{ 1, 2, "", { REQUEST_ALL }, "0" },
		{ 1, 0, "", { .vendor = "intel" }, "1" },
		{ 1, 2, "", { .vendor = "intel" }, "2,3" },
		{ 1, 2, "", { .ids = "1" }, "1" },
		{ 0, 0, "", { .vendor = "intel" }, "0" },
		{ 0, 2, "", { REQUEST_ALL }, "1,2" },
		{ 0, 2, ZE "2", { 0 }, "0" },
	};

	row_foreach(row, rows) {
		const struct snapshot *machine =
			machine_of(row->nvidia_count, true, row->card_count, 1);
		struct demand demand;
		struct error error = { "" };

		environment_is(row->environment);
		check_int(error.text,
			  request_resolve(&row->request, machine, NULL, &error, &demand), 0);
		check_text(row->environment, list_text(demand.eligible).text, row->eligible);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_mask_selects_and_never_reorders),
		cmocka_unit_test(
			cards_come_before_the_processors_graphics_unless_pci_order_is_asked_for),
		cmocka_unit_test(each_tile_has_a_number_unless_cards_are_composite),
		cmocka_unit_test(intel_is_picked_only_alone_or_by_name_and_its_cards_first),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
