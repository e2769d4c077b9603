#include "lock/pin.h"

#include <unistd.h>

#include "gpu/backend.h"
#include "gpu/runtime.h"
#include "gpu/selector.h"

static struct gpu_set used_by_us(const struct snapshot *machine, unsigned int vendor)
{
	struct gpu_set gpus = { 0 };

	for (unsigned int i = 0; i < machine->usage_count; i++) {
		const struct usage *usage = &machine->usages[i];
		const struct gpu *gpu = &machine->gpus[usage->gpu];

		if (usage->pid == getpid() && gpu->is.vendor == vendor &&
		    !usage_is_a_window(machine, usage) &&
		    !(gpu->host_pids && process_in_container()))
			gpu_set_add(&gpus, usage->gpu);
	}
	return gpus;
}

static bool may_mean(const struct request *request, const struct snapshot *machine,
		     unsigned int vendor)
{
	struct gpu_list named;
	struct error ignored;

	if (request->ids && selector_resolve(machine, request->ids, &ignored, &named) == 0)
		return machine->gpus[named.gpus[0]].is.vendor == vendor;
	return request->vendor ? backend_find(request->vendor) == (int)vendor
			       : gpu_set_count(snapshot_of_vendor(machine, vendor)) > 0;
}

bool foothold_find(const struct request *request, const struct snapshot *machine,
		   struct foothold *ret)
{
	for (unsigned int vendor = 0; vendor < VENDOR_COUNT; vendor++) {
		struct mask mask;

		if (!may_mean(request, machine, vendor) || !backends[vendor]->runtime_started())
			continue;
		mask_read(machine, vendor, &mask);
		ret->visible = runtime_visible(machine, vendor);
		ret->used = used_by_us(machine, vendor);
		ret->masked = *mask.source && gpu_set_equal(gpu_list_to_set(&mask.visible),
							    gpu_list_to_set(&ret->visible));
		return true;
	}
	return false;
}

static int refuse(const struct foothold *foothold, struct error *error)
{
	char buffer[sizeof(error->text)];
	struct text text = TEXT(buffer);

	text_add(&text, "the GPU runtime has already started in this process, and sees %s",
		 foothold->visible.count ? "GPU " : "no GPU");
	gpu_set_describe(gpu_list_to_set(&foothold->visible), &text);
	if (gpu_set_count(foothold->used)) {
		text_add(&text, " and uses GPU ");
		gpu_set_describe(foothold->used, &text);
	}
	text_add(&text, ", which no lease can change now. Restart, and take the lease before the "
			"first GPU call (torch.cuda.is_available() is one)");
	if (foothold->visible.count)
		text_add(&text, "; or name the ids of all the GPUs that you will use, among those "
				"that it sees");
	return error_set(error, -EALREADY, "%s", buffer);
}

static bool fits(const struct request *request, const struct foothold *foothold,
		 struct gpu_set gpus, struct gpu_set named)
{
	unsigned int count = gpu_set_count(gpus);

	return count && gpu_set_within(foothold->used, gpus) && gpu_set_within(gpus, named) &&
	       (!request->count || request->count == REQUEST_ALL || request->count == count);
}

int request_pin(const struct request *request, const struct snapshot *machine,
		const struct foothold *foothold, struct error *error, struct gpu_list *ret)
{
	struct gpu_set visible = gpu_list_to_set(&foothold->visible),
		       named = gpu_set_first(GPU_MAX);
	struct gpu_list ids;

	if (request->ids) {
		int r = selector_resolve(machine, request->ids, error, &ids);

		if (r < 0)
			return r;
		named = gpu_list_to_set(&ids);
		if (gpu_set_within(named, visible) && fits(request, foothold, named, named)) {
			*ret = ids;
			return 0;
		}
		if (!request->count || request->count == REQUEST_ALL)
			return refuse(foothold, error);
	}

	/* To ask for nothing in particular is not to ask for the whole machine. */
	bool may_take_all = request->count || foothold->masked || foothold->visible.count == 1;

	if (may_take_all && fits(request, foothold, visible, named))
		*ret = foothold->visible;
	else if (request->count != REQUEST_ALL && fits(request, foothold, foothold->used, named))
		*ret = gpu_list_from_set(foothold->used);
	else
		return refuse(foothold, error);
	return 0;
}
