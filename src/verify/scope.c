#include "verify/scope.h"

#include "gpu/selector.h"
#include "lock/request.h"

static int check_allowed(const struct snapshot *machine, unsigned int gpu,
			 const struct claim *outer, struct error *error)
{
	char index[16];
	struct demand demand;

	text_format(index, "%u", gpu);
	return request_resolve(&(struct request){ .ids = index }, machine, outer, error, &demand);
}

int scope_choose(const struct snapshot *machine, const char *ids, const struct claim *outer,
		 struct error *error, struct gpu_list *ret)
{
	struct gpu_list candidates = gpu_list_from_set(gpu_set_first(machine->gpu_count));
	struct gpu_list chosen = { 0 };
	int r = ids ? selector_resolve(machine, ids, error, &candidates) : 0;

	if (r < 0)
		return r;
	for (unsigned int i = 0; i < candidates.count; i++) {
		r = check_allowed(machine, candidates.gpus[i], outer, error);
		if (r == 0)
			gpu_list_add(&chosen, candidates.gpus[i]);
		else if (ids)
			return r;
	}
	*ret = chosen;
	return 0;
}
