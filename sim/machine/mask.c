#include "machine/mask.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

#define INVALID (-1)

struct runtime {
	/* The ordinal among @devices that an entry names, or INVALID, which ends the list. */
	int (*resolve)(const struct machine *machine, const struct devices *devices, char *entry);
	enum {
		REPEAT_EMPTIES,
		REPEAT_ENDS,
		REPEAT_IS_SKIPPED
	} repeat;
	bool mixes_kinds; /* Whether one list may hold both numbers and UUIDs. */
};

static int in_range(const struct devices *devices, long ordinal)
{
	return ordinal >= 0 && ordinal < (long)devices->count ? (int)ordinal : INVALID;
}

/* Dashes count for nothing, and so does whatever follows the last digit of the UUID. */
static bool abbreviates_uuid(const char *digits, const struct gpu *gpu)
{
	const char *uuid = gpu->id + strlen("GPU-");
	bool matched = false;

	for (; *digits && *uuid; digits++) {
		if (*digits == '-')
			continue;
		uuid += *uuid == '-';
		if (tolower((unsigned char)*digits) != *uuid++)
			return false;
		matched = true;
	}
	return matched;
}

static bool abbreviates_unique_id(const char *digits, const struct gpu *gpu)
{
	char id[17];

	text_format(id, "%016" PRIx64, gpu->unique_id);
	return *digits && text_after(id, digits);
}

static int find(const struct machine *machine, const struct devices *devices, const char *digits,
		bool (*abbreviates)(const char *, const struct gpu *), bool must_be_unique)
{
	int found = INVALID;

	for (unsigned int i = 0; i < devices->count; i++) {
		if (!abbreviates(digits, &machine->gpus[devices->indices[i]]))
			continue;
		if (found != INVALID)
			return must_be_unique ? INVALID : found;
		found = (int)i;
	}
	return found;
}

static int resolve_cuda(const struct machine *machine, const struct devices *devices, char *entry)
{
	const char *digits = text_after(entry, "GPU-");
	char *end;
	long ordinal = strtol(entry, &end, 10);

	if (digits)
		return find(machine, devices, digits, abbreviates_uuid, true);
	return end == entry ? INVALID : in_range(devices, ordinal);
}

static int resolve_rocr(const struct machine *machine, const struct devices *devices, char *entry)
{
	entry = text_trim(entry);
	for (char *c = entry; *c; c++)
		*c = (char)tolower((unsigned char)*c);

	const char *digits = text_after(entry, "gpu-");
	char *end;
	long ordinal = strtol(entry, &end, 0);

	if (digits)
		return find(machine, devices, digits, abbreviates_unique_id, true);
	return end == entry || *end ? INVALID : in_range(devices, ordinal);
}

static int resolve_hip(const struct machine *machine, const struct devices *devices, char *entry)
{
	const char *digits = text_after(entry, "GPU-");
	long ordinal = strtol(entry, NULL, 10);
	char canonical[24];

	if (digits)
		return find(machine, devices, digits, abbreviates_unique_id, false);
	text_format(canonical, "%ld", ordinal);
	return strcmp(entry, canonical) == 0 ? in_range(devices, ordinal) : INVALID;
}

static const struct runtime cuda = { resolve_cuda, REPEAT_EMPTIES, .mixes_kinds = false };
static const struct runtime rocr = { resolve_rocr, REPEAT_ENDS, .mixes_kinds = true };
static const struct runtime hip = { resolve_hip, REPEAT_IS_SKIPPED, .mixes_kinds = true };

static struct devices filter(const struct machine *machine, const struct runtime *runtime,
			     struct devices devices, const char *mask)
{
	struct devices chosen = { 0 };
	uint64_t seen = 0;
	char copy[8192];

	if (!mask)
		return devices;

	text_set(copy, mask);
	for (char *rest = copy, *entry; (entry = strsep(&rest, ","));) {
		if (!runtime->mixes_kinds &&
		    !text_after(entry, "GPU-") != !text_after(mask, "GPU-"))
			break;

		int ordinal = runtime->resolve(machine, &devices, entry);

		if (ordinal == INVALID)
			break;
		if (!(seen & GPU_BIT(ordinal)))
			chosen.indices[chosen.count++] = devices.indices[ordinal];
		else if (runtime->repeat == REPEAT_EMPTIES)
			return (struct devices){ 0 };
		else if (runtime->repeat == REPEAT_ENDS)
			break;
		seen |= GPU_BIT(ordinal);
	}
	return chosen;
}

/* Cards of the same speed stay in the machine's order. */
static struct devices enumerate(const struct machine *machine, uint64_t gpus, bool fastest_first)
{
	struct devices devices = { 0 };

	gpu_set_foreach(index, gpus) {
		unsigned int speed = machine->gpus[index].model.capability;
		unsigned int *slot = &devices.indices[devices.count++];

		for (; fastest_first && slot > devices.indices; slot--) {
			if (machine->gpus[slot[-1]].model.capability >= speed)
				break;
			slot[0] = slot[-1];
		}
		*slot = index;
	}
	return devices;
}

/* A process gets one MIG instance and nothing else: the one named first, or else a card's first. */
static struct devices cuda_devices(const struct machine *machine, struct devices cards,
				   uint64_t denied, const char *mask)
{
	const char *digits = text_after(mask ?: "", "MIG-");
	uint64_t instances = 0;
	char first[GPU_ID_MAX];

	if (!digits)
		cards = filter(machine, &cuda, cards, mask);
	for (unsigned int i = 0; i < cards.count; i++)
		instances |= machine->gpus[cards.indices[i]].instances & ~denied;

	struct devices devices = enumerate(machine, instances, false);

	if (!digits)
		return instances ? (struct devices){ 1, { devices.indices[0] } } : cards;
	text_format(first, "%.*s", (int)strcspn(digits, ","), digits);

	int ordinal = find(machine, &devices, first, abbreviates_uuid, true);

	return ordinal == INVALID ? (struct devices){ 0 }
				  : (struct devices){ 1, { devices.indices[ordinal] } };
}

static bool ze_mask_names(const char *mask, unsigned int ordinal)
{
	char copy[8192], *end;

	if (!mask || !*mask || strcmp(mask, "default") == 0)
		return true;
	text_set(copy, mask);
	for (char *rest = copy, *entry; (entry = strsep(&rest, ","));)
		if (strtoul(entry, &end, 10) == ordinal && end != entry)
			return true;
	return false;
}

/* Cards come before a processor's graphics, unless PCI order is asked for. No mask reorders. */
static void add_ze_devices(const struct machine *machine, uint64_t gpus, struct devices *all)
{
	bool by_address = strcmp(getenv("ZE_ENABLE_PCI_ID_DEVICE_ORDER") ?: "0", "0") != 0;
	unsigned int ordinal = 0;

	for (int late = 0; late <= 1; late++)
		gpu_set_foreach(index, gpus)
			if (late == (machine->gpus[index].model.integrated && !by_address) &&
			    ze_mask_names(getenv("ZE_AFFINITY_MASK"), ordinal++))
				all->indices[all->count++] = index;
}

static struct devices reversed(struct devices devices)
{
	struct devices result = { .count = devices.count };

	for (unsigned int i = 0; i < devices.count; i++)
		result.indices[i] = devices.indices[devices.count - 1 - i];
	return result;
}

static const char *heeded(const char *variable, const struct runtime_faults *faults)
{
	return faults->ignores_mask ? NULL : getenv(variable);
}

struct devices mask_runtime_devices(const struct machine *machine, enum vendor vendor,
				    uint64_t denied, const struct runtime_faults *faults)
{
	const char *cuda_mask = heeded("CUDA_VISIBLE_DEVICES", faults);
	bool by_address = strcmp(getenv("CUDA_DEVICE_ORDER") ?: "", "PCI_BUS_ID") == 0;
	struct devices devices = enumerate(machine, machine_gpus_of(machine, vendor) & ~denied,
					   vendor == VENDOR_NVIDIA && !by_address);

	if (faults->reorders)
		devices = reversed(devices);
	if (vendor == VENDOR_NVIDIA)
		return cuda_devices(machine, devices, denied, cuda_mask);
	devices = filter(machine, &rocr, devices, heeded("ROCR_VISIBLE_DEVICES", faults));
	return filter(machine, &hip, devices, heeded("HIP_VISIBLE_DEVICES", faults) ?: cuda_mask);
}

struct devices mask_visible_devices(const struct machine *machine, uint64_t denied)
{
	static const struct runtime_faults sound;
	struct devices all = mask_runtime_devices(machine, VENDOR_NVIDIA, denied, &sound);
	struct devices amd = mask_runtime_devices(machine, VENDOR_AMD, denied, &sound);

	for (unsigned int i = 0; i < amd.count; i++)
		all.indices[all.count++] = amd.indices[i];
	add_ze_devices(machine, machine_gpus_of(machine, VENDOR_INTEL) & ~denied, &all);
	return all;
}
