#include "gpu/nvidia_mig.h"

#include <string.h>

static int read_slot(struct nvml_library *nvml, struct nvml_device *card, unsigned int slot,
		     struct mig_instance *ret)
{
	struct mig_instance found = { 0 };
	int result = nvml_call(nvml, instance, card, slot, &found.handle);

	result = result ?: nvml_call(nvml, uuid, found.handle, found.uuid, NVML_TEXT_MAX);
	result = result ?: nvml_call(nvml, gpu_instance, found.handle, &found.gpu_instance);
	result = result ?: nvml_call(nvml, compute_instance, found.handle, &found.compute_instance);
	if (result == NVML_OK)
		*ret = found;
	return result;
}

/* Never filled, destroyed this instant, or not for this container. */
static bool is_vacant(int result)
{
	return result == NVML_NOT_FOUND || result == NVML_INVALID_ARGUMENT ||
	       nvml_unsupported(result);
}

int mig_scan(struct nvml_library *nvml, struct nvml_device *card, struct mig_layout *layout)
{
	unsigned int slots = 0;
	int failure = nvml_call(nvml, instance_slots, card, &slots);

	layout->count = 0;
	for (unsigned int slot = 0; slot < slots && slot < MIG_INSTANCE_MAX; slot++) {
		int result = read_slot(nvml, card, slot, &layout->instances[layout->count]);

		if (result == NVML_OK)
			layout->count++;
		else if (!is_vacant(result))
			failure = result;
	}
	return is_vacant(failure) ? NVML_OK : failure;
}

static const struct mig_instance *look_up(const struct mig_layout *layout, const char *uuid)
{
	for (unsigned int i = 0; i < layout->count; i++)
		if (strcmp(layout->instances[i].uuid, uuid) == 0)
			return &layout->instances[i];
	return NULL;
}

/* A handle dies with its instance, and may come back as that of another. */
static bool is_current(struct nvml_library *nvml, const struct mig_instance *instance)
{
	char uuid[NVML_TEXT_MAX + 1] = "";

	return nvml_call(nvml, uuid, instance->handle, uuid, NVML_TEXT_MAX) == NVML_OK &&
	       strcmp(uuid, instance->uuid) == 0;
}

int mig_find(struct nvml_library *nvml, struct nvml_device *card, struct mig_layout *layout,
	     const char *uuid, const struct mig_instance **ret)
{
	const struct mig_instance *instance = look_up(layout, uuid);

	if (!instance || !is_current(nvml, instance)) {
		int result = mig_scan(nvml, card, layout);

		instance = look_up(layout, uuid);
		if (!instance)
			return result ?: NVML_NOT_FOUND;
	}
	*ret = instance;
	return NVML_OK;
}

void mig_describe(struct nvml_library *nvml, const struct mig_instance *instance,
		  struct gpu_identity *gpu)
{
	char name[NVML_TEXT_MAX + 1] = "";

	text_set(gpu->uuid, instance->uuid);
	text_set(gpu->id, instance->uuid);
	/* An id names a file, and before driver 470 the UUID was MIG-GPU-.../1/0. */
	for (char *slash = gpu->id; (slash = strchr(slash, '/'));)
		*slash = '_';
	if (nvml_call(nvml, name, instance->handle, name, NVML_TEXT_MAX) == NVML_OK)
		text_set(gpu->name, name);
	gpu->gpu_instance = instance->gpu_instance;
	gpu->compute_instance = instance->compute_instance;
}
