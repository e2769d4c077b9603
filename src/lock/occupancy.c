#include "lock/occupancy.h"

static bool drives_a_display(const struct scene *scene, unsigned int gpu)
{
	snapshot_foreach_usage(usage, scene->snapshot, gpu)
		if (tenant_is_display_server(census_find(scene->census, usage->pid)))
			return true;
	return scene->snapshot->gpus[gpu].drives_display;
}

bool occupancy_tolerates(const struct scene *scene, const struct usage *usage)
{
	const struct tenant *tenant = census_find(scene->census, usage->pid);
	bool draws_on_desktop = (usage->kinds | USAGE_MEDIA) == (USAGE_GRAPHICS | USAGE_MEDIA) &&
				drives_a_display(scene, usage->gpu) &&
				!board_lease_of_tenant(scene->board, tenant);

	return tolerance_allows(scene->tolerance, tenant, draws_on_desktop);
}

uint64_t occupancy_excess_bytes(const struct scene *scene, unsigned int gpu)
{
	struct reading left =
		snapshot_unexplained_bytes(scene->snapshot, gpu, scene->census->in_container);

	return left.known && left.value > tolerance_memory_bytes(scene->tolerance) ? left.value : 0;
}

struct occupancy occupancy_of(const struct scene *scene, unsigned int gpu)
{
	const struct gpu *device = &scene->snapshot->gpus[gpu];
	struct occupancy occupancy = { .state = OCCUPANCY_UNKNOWN };

	if (!gpu_answered(device) ||
	    (!device->processes_known && !device->processes_partial && !device->used_bytes.known))
		return occupancy;

	snapshot_foreach_usage(usage, scene->snapshot, gpu) {
		if (occupancy_tolerates(scene, usage))
			continue;
		occupancy.first = occupancy.first ?: usage;
		occupancy.process_count++;
	}
	occupancy.unexplained_bytes = occupancy_excess_bytes(scene, gpu);
	occupancy.state =
		occupancy.first || occupancy.unexplained_bytes ? OCCUPANCY_BUSY : OCCUPANCY_FREE;
	return occupancy;
}
