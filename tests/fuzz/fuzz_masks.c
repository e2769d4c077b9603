/* Lists of GPUs: --gpu-ids, and then the vendors' variables, one to a part. */
#include <string.h>

#include "doctor/doctor.h"
#include "fuzz.h"
#include "gpu/backend.h"
#include "gpu/selector.h"
#include "lock/request.h"

static const char *const variables[] = {
	"CUDA_VISIBLE_DEVICES",
	"HIP_VISIBLE_DEVICES",
	"ROCR_VISIBLE_DEVICES",
	"GPU_DEVICE_ORDINAL",
	"ZE_AFFINITY_MASK",
	"ZE_FLAT_DEVICE_HIERARCHY",
	"ZE_ENABLE_PCI_ID_DEVICE_ORDER",
	"CUDA_DEVICE_ORDER",
};

/* glibc keeps for ever what setenv() is given. */
static char entries[ARRAY_SIZE(variables)][4096];

/* Each is a GPU of the machine, and is there once. */
static struct gpu_set set_of_list(const struct gpu_list *list)
{
	struct gpu_set set = gpu_list_to_set(list);

	require(gpu_set_count(set) == list->count);
	require(gpu_set_within(set, gpu_set_first(mixed_machine()->gpu_count)));
	return set;
}

static void try_selector(const struct snapshot *machine, const char *ids)
{
	struct gpu_list gpus, again;
	struct error error = { "" };
	char buffer[256];
	struct text text = TEXT(buffer);

	(void)selector_is_well_formed(ids);
	if (!succeeded(selector_resolve(machine, ids, &error, &gpus), &error))
		return;
	gpu_set_describe(set_of_list(&gpus), &text);
	require(selector_resolve(machine, buffer, &error, &again) == 0);
	require(gpu_set_equal(set_of_list(&again), set_of_list(&gpus)));
}

static struct gpu_set visible(const struct snapshot *machine)
{
	struct gpu_set all = { 0 };
	struct mask mask;

	for (unsigned int vendor = 0; vendor < VENDOR_COUNT; vendor++) {
		mask_read(machine, vendor, &mask);
		require(gpu_set_within(set_of_list(&mask.visible),
				       snapshot_of_vendor(machine, vendor)));
		all = gpu_set_or(all, set_of_list(&mask.visible));
	}
	return all;
}

/* Its remedy is meant to be pasted into a shell, so no part of a value may get there. */
static void try_doctor(const struct snapshot *machine)
{
	scoped(checks_clear) struct checks checks = { 0 };

	doctor_check_masks(&checks, machine);
	require(checks.count == 1);

	char *names = (char *)text_after(checks.items->remedy, "unset ");

	while (names) {
		const char *name = strsep(&names, " ");
		bool known = false;

		for (size_t i = 0; i < ARRAY_SIZE(variables); i++)
			known |= strcmp(name, variables[i]) == 0;
		require(known && getenv(name));
	}
}

void fuzz(struct input *input)
{
	const struct snapshot *machine = mixed_machine();
	const char *ids = input_text(input);
	struct request request = { .ids = *ids ? ids : NULL };
	struct error error = { "" };
	struct gpu_list lease = { 0 };
	struct demand demand;

	try_selector(machine, ids);
	for (size_t i = 0; i < ARRAY_SIZE(variables); i++) {
		const char *value = input_text(input);

		/* A part that is only "=" sets it to nothing. */
		text_format(entries[i], "%s=%s", variables[i], value + (*value == '='));
		if (*value)
			putenv(entries[i]);
	}
	(void)visible(machine);
	try_doctor(machine);
	if (!succeeded(request_resolve(&request, machine, NULL, &error, &demand), &error) ||
	    !demand.count)
		return;
	require(demand.count <= gpu_set_count(set_of_list(&demand.eligible)));

	/* Whatever was inherited, the job sees its lease and nothing else. */
	gpu_list_add(&lease, demand.eligible.gpus[0]);
	require(mask_write(machine, &lease, MASK_DEFAULT) == 0);
	require(gpu_set_equal(visible(machine), set_of_list(&lease)));
}
