/* Whether the visibility variables leave what their numbers seem to say. */
#include <stdlib.h>
#include <string.h>

#include "doctor/doctor.h"
#include "gpu/backend.h"

#define NAME "masks"

/* What the source of a mask, "NAME=value ...", consists of. */
struct stack {
	unsigned int depth, longest_list;
	char unset[sizeof(((struct mask *)NULL)->source) + 8];
};

static unsigned int count_listed(const char *list)
{
	unsigned int count = 1;

	for (; *list; list++)
		count += *list == ',' && list[1];
	return count;
}

/* A value may itself look like an assignment, so each is passed over by its true length. */
static struct stack take_apart(const struct mask *mask)
{
	struct stack stack = { 0 };
	struct text unset = TEXT(stack.unset);
	char name[sizeof(mask->source)];

	text_add(&unset, "unset");
	for (const char *at = mask->source, *equals; (equals = strchr(at, '='));) {
		text_format(name, "%.*s", (int)(equals - at), at);

		const char *value = getenv(name) ?: "";

		text_add(&unset, " %s", name);
		stack.depth++;
		if (count_listed(value) > stack.longest_list)
			stack.longest_list = count_listed(value);
		at = equals + strnlen(equals, strlen("= ") + strlen(*value ? value : "''"));
	}
	return stack;
}

/* A card with several tiles takes an entry for each. */
static unsigned int count_entries(const struct snapshot *machine, const struct gpu_list *gpus)
{
	unsigned int count = gpus->count;

	for (unsigned int i = 0; i < gpus->count; i++)
		count += machine->gpus[gpus->gpus[i]].is.extra_tiles;
	return count;
}

static void judge(struct checks *checks, const struct snapshot *machine, const struct mask *mask)
{
	struct stack stack = take_apart(mask);
	struct gpu_names left = gpu_set_format(gpu_list_to_set(&mask->visible));
	const char *why = stack.depth > 1 ? "each of them numbers what the one before has left"
					  : "an entry is repeated or names no GPU";

	if (!mask->visible.count && mask->means_none)
		checks_add(checks, NAME, CHECK_WARN, stack.unset, "%s hides every GPU",
			   mask->source);
	else if (!mask->visible.count)
		checks_add(checks, NAME, CHECK_FAIL, stack.unset, "%s leaves no GPU: %s",
			   mask->source, why);
	else if (count_entries(machine, &mask->visible) < stack.longest_list)
		checks_add(checks, NAME, CHECK_WARN, stack.unset, "%s leaves only GPU %s: %s",
			   mask->source, left.text, why);
	else if (mask->order_is_guess)
		checks_add(checks, NAME, CHECK_WARN, "export CUDA_DEVICE_ORDER=PCI_BUS_ID",
			   "%s is GPU %s to gpudibs, but CUDA numbers different models by their "
			   "speed",
			   mask->source, left.text);
	else
		checks_add(checks, NAME, CHECK_PASS, NULL, "%s leaves GPU %s", mask->source,
			   left.text);
}

void doctor_check_masks(struct checks *checks, const struct snapshot *machine)
{
	struct mask meant = { 0 }, mask;

	if (!doctor_needs_gpu(checks, NAME, machine))
		return;
	/* Vendors share variables, and one that picks a vendor's GPUs may well hide another's. */
	for (unsigned int vendor = 0; vendor < VENDOR_COUNT; vendor++) {
		mask_read(machine, vendor, &mask);
		if (*mask.source && !meant.visible.count &&
		    (mask.visible.count || !*meant.source || meant.means_none))
			meant = mask;
	}
	if (*meant.source)
		judge(checks, machine, &meant);
	else
		checks_add(checks, NAME, CHECK_PASS, NULL, "no visibility variable is set");
}
