#include "verify/sighting.h"

#include <string.h>

#include "gpu/pci.h"

#define DESCRIBED_MAX 16U

static bool is_same(const struct runtime_device *device, const struct gpu_identity *gpu)
{
	uint64_t address = 0;
	bool by_uuid = *device->uuid && *gpu->uuid;
	bool by_address = device->pci.known && pci_parse(gpu->pci, &address) == 0;

	/* Ours has a prefix, and on old drivers an instance's is its card's with a suffix. */
	if (by_uuid && !strcasestr(gpu->uuid, device->uuid))
		return false;
	/* Some of AMD's drivers give a partition's number as the PCI function. */
	if (by_address && (address ^ device->pci.value) & ~pci_address(0, 0, 0, 7))
		return false;
	return by_uuid || by_address;
}

struct gpu_set sighting_match(const struct snapshot *machine, const struct runtime_device *device)
{
	struct gpu_set gpus = { 0 };

	for (unsigned int gpu = 0; gpu < machine->gpu_count; gpu++)
		if (is_same(device, &machine->gpus[gpu].is))
			gpu_set_add(&gpus, gpu);
	return gpus;
}

bool sighting_is_of(const struct sighting *sighting, const struct snapshot *machine,
		    const struct gpu_list *mask)
{
	bool same = !sighting->mishap.kind && sighting->count == mask->count;

	for (unsigned int i = 0; same && i < mask->count; i++)
		same = is_same(&sighting->devices[i], &machine->gpus[mask->gpus[i]].is);
	return same;
}

struct gpu_set sighting_assign(const struct sighting *sighting, const struct snapshot *machine)
{
	struct gpu_set taken = { 0 };

	for (unsigned int i = 0; i < sighting->count && i < GPU_MAX; i++) {
		struct gpu_set candidates = sighting_match(machine, &sighting->devices[i]);
		unsigned int gpu = gpu_set_next(gpu_set_minus(candidates, taken), 0);

		if (gpu < GPU_MAX)
			gpu_set_add(&taken, gpu);
	}
	return taken;
}

static void describe_device(const struct runtime_device *device, const struct snapshot *machine,
			    struct text *text)
{
	struct gpu_set gpus = sighting_match(machine, device);

	if (gpu_set_count(gpus)) {
		text_add(text, gpu_set_count(gpus) > 1 ? "one of GPU " : "GPU ");
		gpu_set_describe(gpus, text);
	} else if (device->pci.known) {
		text_add(text, "an unknown one at %s", pci_format(device->pci.value).text);
	} else {
		text_add(text, "an unknown one (%s)", *device->uuid ? device->uuid : "no identity");
	}
}

void sighting_describe(const struct sighting *sighting, const struct snapshot *machine,
		       struct text *text)
{
	text_add(text, "%u device%s", sighting->count, plural(sighting->count));
	for (unsigned int i = 0; i < sighting->count && i < DESCRIBED_MAX; i++) {
		text_add(text, i ? ", " : ": ");
		describe_device(&sighting->devices[i], machine, text);
	}
	if (sighting->count > DESCRIBED_MAX)
		text_add(text, ", ...");
}
