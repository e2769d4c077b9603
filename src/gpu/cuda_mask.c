#include "gpu/cuda_mask.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define UUID_PREFIX "GPU-"

/* Dashes and letter case do not count, nor does anything after a whole UUID. */
static bool uuid_starts_with(const char *uuid, const char *entry)
{
	bool any = false;

	for (;; uuid++, entry++, any = true) {
		uuid += strspn(uuid, "-");
		entry += strspn(entry, "-");
		if (!*uuid || !*entry || *entry == ',')
			return any;
		if (tolower((unsigned char)*uuid) != tolower((unsigned char)*entry))
			return false;
	}
}

static int find_by_uuid(const struct snapshot *snapshot, const struct gpu_list *gpus,
			const char *entry)
{
	const char *digits = text_after(entry, UUID_PREFIX);
	int found = -ENOENT;

	for (unsigned int i = 0; digits && i < gpus->count; i++) {
		const char *uuid = text_after(snapshot->gpus[gpus->gpus[i]].is.uuid, UUID_PREFIX);

		if (!uuid || !uuid_starts_with(uuid, digits))
			continue;
		if (found >= 0)
			return -ENOTUNIQ;
		found = gpus->gpus[i];
	}
	return found;
}

static int find_by_number(const struct gpu_list *gpus, const char *entry)
{
	char *end;
	long number = strtol(entry, &end, 10);

	return end != entry && number >= 0 && number < gpus->count ? gpus->gpus[number] : -ENOENT;
}

void cuda_mask_filter(const struct snapshot *snapshot, const char *value, struct gpu_list *gpus)
{
	bool by_uuid = text_after(value, UUID_PREFIX); /* The first entry decides for all. */
	struct gpu_list chosen = { 0 };

	for (const char *entry = value; entry; entry = text_after(strchrnul(entry, ','), ",")) {
		int gpu =
			by_uuid ? find_by_uuid(snapshot, gpus, entry) : find_by_number(gpus, entry);

		if (gpu < 0)
			break;
		if (gpu_set_has(gpu_list_to_set(&chosen), (unsigned int)gpu)) {
			chosen.count = 0;
			break;
		}
		gpu_list_add(&chosen, (unsigned int)gpu);
	}
	*gpus = chosen;
}

static bool models_differ(const struct snapshot *snapshot, const struct gpu_list *gpus)
{
	const char *first = "";

	for (unsigned int i = 0; i < gpus->count; i++) {
		const char *name = snapshot->gpus[gpus->gpus[i]].is.name;

		if (*first && *name && strcmp(first, name) != 0)
			return true;
		first = *first ? first : name;
	}
	return false;
}

void cuda_mask_read(const struct snapshot *snapshot, struct mask *mask)
{
	/* Only CUDA itself knows which cards it thinks fastest, and it puts those first. */
	bool reordered = strcmp(getenv("CUDA_DEVICE_ORDER") ?: "", "PCI_BUS_ID") != 0 &&
			 models_differ(snapshot, &mask->visible);
	unsigned int all = mask->visible.count;

	if (mask_apply(snapshot, mask, "CUDA_VISIBLE_DEVICES", cuda_mask_filter))
		mask->order_is_guess = reordered && mask->visible.count &&
				       mask->visible.count < all &&
				       !strstr(mask->source, "=" UUID_PREFIX);
}

/* An MPS daemon numbers GPUs for its clients by a mask of its own. */
static bool mps_is_running(void)
{
	char path[PATH_MAX];

	text_format(path, "%s/control", getenv("CUDA_MPS_PIPE_DIRECTORY") ?: "/tmp/nvidia-mps");
	return access(path, F_OK) == 0;
}

int cuda_mask_write(const struct snapshot *snapshot, const struct gpu_list *gpus,
		    enum mask_form form)
{
	bool by_uuid = form == MASK_UUID || (form == MASK_DEFAULT && mps_is_running());
	char value[MASK_TEXT_MAX];
	struct text list = TEXT(value);

	for (unsigned int i = 0; i < gpus->count; i++) {
		text_separate(&list, ",");
		if (by_uuid)
			text_add(&list, "%s", snapshot->gpus[gpus->gpus[i]].is.uuid);
		else
			text_add(&list, "%u", mask_ordinal(snapshot, gpus->gpus[i]));
	}
	if (gpus->count && setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID", 1) < 0)
		return -errno;
	return setenv("CUDA_VISIBLE_DEVICES", value, 1) < 0 ? -errno : 0;
}
