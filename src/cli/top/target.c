#include "cli/top/target.h"

#include <errno.h>

static const char *obstacle(const struct scene *scene, struct process_ref ref, unsigned int gpu)
{
	const struct tenant *tenant = census_find(scene->census, ref.pid);

	if (!process_running(ref))
		return "it has ended";
	if (gpu >= scene->snapshot->gpu_count || !process_same(tenant->ref, ref))
		return "it has left the GPU";
	if (!census_is_certain(scene->census, &scene->snapshot->gpus[gpu], tenant))
		return "there is no proof that the driver's pid means this process";
	return NULL;
}

const char *target_choose(const struct scene *scene, const struct task *task, struct target *ret)
{
	const struct tenant *tenant = task->tenant;

	if (tenant->match == TENANT_HIDDEN)
		return "it belongs to another user";
	if (tenant->match != TENANT_KNOWN)
		return "it has ended, or is outside this container";

	const char *why_not = obstacle(scene, tenant->ref, task->usage.gpu);

	if (why_not)
		return why_not;
	*ret = (struct target){ .ref = tenant->ref, .gpu = task->usage.gpu, .is = tenant->is };
	text_set(ret->command, task_command(task));
	if (tenant_is_display_server(tenant))
		ret->warning = "It is a display server: its desktop would end with it.";
	else if (tenant_is_mps_server(tenant))
		ret->warning = "It is the MPS server: its clients would die with it.";
	return NULL;
}

const char *target_signal(const struct scene *scene, const struct target *target, int signal)
{
	const char *why_not = obstacle(scene, target->ref, target->gpu);

	if (why_not)
		return why_not;

	int r = process_signal(target->ref, signal);

	if (r == -EPERM)
		return "it belongs to another user";
	return r == -ESRCH ? "it has ended" : r < 0 ? strerror(-r) : NULL;
}
