#include "lock/request.h"

#include <errno.h>
#include <stdlib.h>

#include "gpu/backend.h"
#include "gpu/selector.h"

struct scope {
	const struct request *request;
	const struct snapshot *machine;
	const struct claim *outer;
	struct gpu_set pool;
	bool mask_binds; /* It is somebody's allocation, not just a preference. */
};

static struct gpu_set made_by(const struct snapshot *machine, const char *vendor_name)
{
	int vendor = backend_find(vendor_name);

	return vendor < 0 ? (struct gpu_set){ 0 }
			  : snapshot_of_vendor(machine, (unsigned int)vendor);
}

/* A processor's own graphics are no match for a card. */
static struct gpu_set cards_if_any(const struct snapshot *machine, struct gpu_set gpus)
{
	struct gpu_set cards = { 0 };

	gpu_set_foreach(gpu, gpus)
		if (!machine->gpus[gpu].is.integrated)
			gpu_set_add(&cards, gpu);
	return gpu_set_count(cards) ? cards : gpus;
}

/* What one vendor has to offer. */
static struct demand offer(const struct scope *scope, unsigned int vendor)
{
	struct gpu_set gpus = gpu_set_and(scope->pool, snapshot_of_vendor(scope->machine, vendor));
	struct demand demand = { 0 };

	if (scope->mask_binds || !(scope->request->ignore_mask || scope->request->ids)) {
		mask_read(scope->machine, vendor, &demand.mask);
		demand.masked_out = gpu_set_minus(gpus, gpu_list_to_set(&demand.mask.visible));
	}
	if (backends[vendor]->last_resort && !*demand.mask.source && !scope->request->ids &&
	    !scope->outer)
		gpus = cards_if_any(scope->machine, gpus);
	demand.eligible = gpu_list_from_set(gpu_set_minus(gpus, demand.masked_out));
	return demand;
}

/* A vendor that the user's mask picks GPUs of comes first, then one that has enough. */
static unsigned int appeal(const struct demand *demand, unsigned int count)
{
	if (!demand->eligible.count)
		return gpu_set_count(demand->masked_out) ? 1 : 0;
	return 2 + (*demand->mask.source ? 2 * GPU_MAX : 0) +
	       (count == REQUEST_ALL || demand->eligible.count < count ? demand->eligible.count
								       : GPU_MAX);
}

static struct demand best_offer(const struct scope *scope)
{
	struct demand best = { 0 };

	for (unsigned int vendor = 0; vendor < VENDOR_COUNT; vendor++) {
		struct demand demand = offer(scope, vendor);

		if (backends[vendor]->last_resort && appeal(&best, scope->request->count))
			continue;
		if (appeal(&demand, scope->request->count) > appeal(&best, scope->request->count))
			best = demand;
	}
	return best;
}

static int refuse_id(const struct scope *scope, const struct demand *demand, unsigned int gpu,
		     struct error *error)
{
	const char *vendor = gpu_vendor_name(&scope->machine->gpus[gpu].is);
	const char *wanted = scope->request->vendor;
	char buffer[256];
	struct text gpus = TEXT(buffer);

	if (wanted && !gpu_set_has(made_by(scope->machine, wanted), gpu))
		return error_set(
			error, -EINVAL,
			"GPU %u is an %s one, but --vendor asks for %s; name other GPUs, or "
			"leave out --vendor",
			gpu, vendor, wanted);
	if (gpu_set_has(demand->masked_out, gpu))
		return error_set(error, -EINVAL,
				 "GPU %u is outside %s, which binds inside a %s; leave out "
				 "--gpu-ids, or ask for a number with --gpus",
				 gpu, demand->mask.source, scope->outer ? "lease" : "Slurm job");
	if (!scope->outer || gpu_set_has(scope->outer->gpus, gpu))
		return error_set(error, -EINVAL,
				 "GPU %u is an %s one, and a lease is of one vendor; name GPUs of "
				 "one vendor only",
				 gpu, vendor);

	gpu_set_describe(scope->outer->gpus, &gpus);
	return error_set(error, -EINVAL,
			 "GPU %u is not part of lease %s (GPU %s), which this runs inside; name "
			 "one of those, or add it to the outer lease",
			 gpu, scope->outer->id, buffer);
}

static int offer_by_id(const struct scope *scope, struct error *error, struct demand *ret)
{
	struct gpu_list named;
	int r = selector_resolve(scope->machine, scope->request->ids, error, &named);

	if (r < 0)
		return r;

	struct demand demand = offer(scope, scope->machine->gpus[named.gpus[0]].is.vendor);

	for (unsigned int i = 0; i < named.count; i++)
		if (!gpu_set_has(gpu_list_to_set(&demand.eligible), named.gpus[i]))
			return refuse_id(scope, &demand, named.gpus[i], error);

	*ret = (struct demand){ .eligible = named };
	return 0;
}

static int refuse_count(const struct scope *scope, const struct demand *demand, struct error *error)
{
	unsigned int have = demand->eligible.count;
	char buffer[sizeof(error->text)];
	struct text text = TEXT(buffer);

	if (have)
		text_add(&text, "%u GPUs were asked for, but ", demand->count);

	if (scope->request->ids)
		text_add(&text, "--gpu-ids names %u; name more, or leave out --gpus", have);
	else if (gpu_set_count(demand->masked_out))
		text_add(&text, "%s leaves %u of %s %u GPUs; change or unset it%s",
			 demand->mask.source, have,
			 scope->outer ? "the outer lease's" : "this machine's",
			 have + gpu_set_count(demand->masked_out),
			 scope->mask_binds ? "" : ", or add --ignore-mask");
	else if (scope->outer)
		text_add(&text,
			 "this runs inside lease %s, which has %u%s; ask for fewer, or give the "
			 "outer lease more",
			 scope->outer->id, have, scope->request->vendor ? " of that vendor" : "");
	else if (!have)
		text_add(&text,
			 "this machine has no %s GPU; see gpudibs status, and leave out --vendor",
			 scope->request->vendor ?: "usable");
	else
		text_add(&text, "this machine has %u%s; ask for at most %u", have,
			 have < scope->machine->gpu_count ? " of one vendor" : "", have);
	return error_set(error, -ENODEV, "%s", buffer);
}

int request_resolve(const struct request *request, const struct snapshot *machine,
		    const struct claim *outer, struct error *error, struct demand *ret)
{
	struct scope scope = {
		request,
		machine,
		outer,
		.pool = outer ? outer->gpus : gpu_set_first(machine->gpu_count),
		.mask_binds = outer || *(getenv("SLURM_JOB_ID") ?: ""),
	};
	struct demand demand = { 0 };

	if (request->vendor)
		scope.pool = gpu_set_and(scope.pool, made_by(machine, request->vendor));

	if (request->ids) {
		int r = offer_by_id(&scope, error, &demand);

		if (r < 0)
			return r;
	} else {
		demand = best_offer(&scope);
	}

	bool named = request->ids || *demand.mask.source;
	bool wants_none = !request->count && demand.mask.means_none;

	demand.count = request->count == REQUEST_ALL || (!request->count && named)
			       ? demand.eligible.count
			       : request->count ?: 1;
	if (demand.count > demand.eligible.count || (!demand.count && !wants_none))
		return refuse_count(&scope, &demand, error);

	demand.mask_binds = scope.mask_binds;
	*ret = demand;
	return 0;
}
