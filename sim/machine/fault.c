#include "machine/fault.h"

#include <string.h>

#include "base/quantity.h"
#include "base/scoped.h"
#include "base/text.h"

/* Exactly one of the three pointers is set, and tells what follows the name. */
struct fault {
	const char *name;
	bool *flag;
	uint64_t *gpus;
	int64_t *duration_ns;
	bool nvidia_only;
};

static int add_gpu(const struct fault *fault, const struct machine *machine, const char *text,
		   struct error *error)
{
	int index = machine_parse_index(machine, text, error);

	if (index < 0)
		return index;
	if (fault->nvidia_only && machine->gpus[index].model.vendor != VENDOR_NVIDIA)
		return error_set(error, -EINVAL, "%s%d needs an NVIDIA GPU, and that one is AMD's",
				 fault->name, index);

	*fault->gpus |= GPU_BIT(index);
	return 0;
}

static int set_duration(const struct fault *fault, const char *text, struct error *error)
{
	if (parse_duration(text, fault->duration_ns) < 0)
		return error_set(error, -EINVAL, "'%s' is not a duration; write %s250ms or %s2s",
				 text, fault->name, fault->name);
	return 0;
}

int faults_apply(struct faults *faults, const struct machine *machine, const char *spec,
		 struct error *error)
{
	const struct fault table[] = {
		{ "lost:", .gpus = &faults->lost, .nvidia_only = true },
		{ "hang", .flag = &faults->hang },
		{ "hang:", .gpus = &faults->hung, .nvidia_only = true },
		{ "crash", .flag = &faults->crash },
		{ "mismatch", .flag = &faults->mismatch },
		{ "denied:", .gpus = &faults->denied },
		{ "mig:", .gpus = &faults->mig, .nvidia_only = true },
		{ "slow-teardown:", .duration_ns = &faults->teardown_ns },
		{ "slow-free:", .duration_ns = &faults->free_ns },
		{ "host-pids", .flag = &faults->host_pids },
		{ "hidden", .flag = &faults->hidden },
		{ "no-process-memory", .flag = &faults->no_process_memory },
		{ "no-process-list", .flag = &faults->no_process_list },
		{ "latency:", .duration_ns = &faults->latency_ns },
	};
	char buffer[256];
	struct text choices = TEXT(buffer);

	if (strcmp(spec, "clear") == 0) {
		*faults = (struct faults){ 0 };
		return 0;
	}

	for (const struct fault *fault = table; fault < table + ARRAY_SIZE(table); fault++) {
		const char *argument = text_after(spec, fault->name);

		if (argument && fault->gpus)
			return add_gpu(fault, machine, argument, error);
		if (argument && fault->duration_ns)
			return set_duration(fault, argument, error);
		if (argument && fault->flag && !*argument) {
			*fault->flag = true;
			return 0;
		}
		text_add(&choices, "%s%s, ", fault->name,
			 fault->gpus	      ? "GPU"
			 : fault->duration_ns ? "DURATION"
					      : "");
	}
	return error_set(error, -EINVAL, "there is no fault '%s'; choose from %sclear", spec,
			 choices.data);
}
