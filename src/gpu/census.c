#include "gpu/census.h"

#include <errno.h>
#include <unistd.h>

#include "base/array.h"
#include "base/error.h"
#include "gpu/nodes.h"

#define RECHECK_NS (100 * MSEC)

void census_init(struct census *census)
{
	*census = (struct census){ .in_container = process_in_container() };
}

void census_clear(struct census *census)
{
	for (size_t i = 0; i < census->count; i++)
		process_list_clear(&census->tenants[i].lineage);
	free(census->tenants);
	census->tenants = NULL;
	census->count = 0;
}

static struct tenant *find(const struct census *census, pid_t pid)
{
	for (size_t i = 0; i < census->count; i++)
		if (census->tenants[i].pid == pid)
			return &census->tenants[i];
	return NULL;
}

static const struct tenant nobody = { .is.uid = UID_UNKNOWN };

const struct tenant *census_find(const struct census *census, pid_t pid)
{
	return find(census, pid) ?: &nobody;
}

/* On the host a driver's pid is ours. Elsewhere the process has to bear it out if it can. */
static bool is_plausible(const struct census *census, const struct gpu *gpu,
			 const struct tenant *tenant)
{
	/* A dead parent is listed while its forks hold its context, and its pid may come round. */
	if (tenant->vacated || tenant->match == TENANT_KNOWN)
		return nodes_held_by(gpu, tenant->pid) > 0;
	if (!census->in_container)
		return true;

	int held = nodes_held_by(gpu, tenant->pid);

	return held < 0 ? !census_is_foreign(census, gpu) : held;
}

/* Its ancestors, if it is in no container. */
static struct process_list outsiders_above(const struct tenant *tenant)
{
	const struct process_list *lineage = &tenant->lineage;

	return lineage->count && !tenant->containers.count
		       ? (struct process_list){ lineage->refs + 1, lineage->count - 1 }
		       : (struct process_list){ 0 };
}

/* @r and @process: what process_read() gave. */
static bool is_gone(int r, const struct process *process)
{
	return r == -ESRCH || (r == 0 && (process->ended || process->leaving));
}

/* Processes on GPUs are mostly kin, so much of what was just read of @previous holds again. */
static bool identify(struct census *census, const struct gpu *gpu, const struct tenant *previous,
		     struct tenant *tenant)
{
	struct process_list lineage;
	struct process process;
	int r = process_read(tenant->pid, &process);

	tenant->vacated |= r == -ESRCH;
	tenant->gone_ns = is_gone(r, &process) ? tenant->gone_ns ?: tenant->checked_ns : 0;
	if (r == -EACCES && tenant->match == TENANT_UNMATCHED && !tenant->vacated &&
	    !census_is_foreign(census, gpu))
		tenant->match = TENANT_HIDDEN;
	if (r == 0 && ((tenant->match == TENANT_KNOWN && process_same(process.ref, tenant->ref)) ||
		       !is_plausible(census, gpu, tenant)))
		return false;
	if (r == 0)
		r = tree_lineage_beside(&process, &previous->lineage, &lineage);
	if (r < 0) {
		census->starved |= tenant->match == TENANT_UNMATCHED && error_is_shortage(r);
		return false;
	}

	struct process_list outsiders = outsiders_above(previous);

	process_list_clear(&tenant->lineage);
	tenant->match = TENANT_KNOWN;
	tenant->ref = process.ref;
	tenant->lineage = lineage;
	if (!census->skips_containers)
		containers_of(&lineage, &outsiders, &tenant->containers);
	identity_read_beside(&process, &previous->is, &tenant->is);
	tenant->crew = (struct crew){ 0 };
	tenant->crew_pending = !census->skips_crews &&
			       (geteuid() == 0 || geteuid() == tenant->is.uid) &&
			       !crew_of_lineage(&lineage, &tenant->crew);
	return true;
}

/* One that has ended has no environment left to read. */
static bool catch_up_on_crew(struct tenant *tenant)
{
	if (!tenant->crew_pending || !process_running(tenant->ref))
		return false;
	tenant->crew_pending = !crew_of_lineage(&tenant->lineage, &tenant->crew);
	return !tenant->crew_pending;
}

static void forget_departed(struct census *census, int64_t now_ns)
{
	size_t kept = 0;

	for (size_t i = 0; i < census->count; i++) {
		if (now_ns - census->tenants[i].listed_ns < CENSUS_MEMORY_NS)
			census->tenants[kept++] = census->tenants[i];
		else
			process_list_clear(&census->tenants[i].lineage);
	}
	census->count = kept;
}

/* A GPU that was not asked, or did not answer, is taken to list whom it did. */
static void retire_listings(struct census *census, const struct snapshot *snapshot)
{
	struct gpu_set answered = { 0 };

	for (unsigned int gpu = 0; gpu < snapshot->gpu_count; gpu++)
		if (gpu_answered(&snapshot->gpus[gpu]))
			gpu_set_add(&answered, gpu);
	for (size_t i = 0; i < census->count; i++) {
		struct tenant *tenant = &census->tenants[i];

		tenant->former_gpus = tenant->gpus;
		tenant->gpus = gpu_set_minus(tenant->gpus, answered);
	}
}

bool census_update(struct census *census, const struct snapshot *snapshot)
{
	struct tenant previous = nobody;
	bool learnt = false;

	census->starved = false;
	retire_listings(census, snapshot);
	for (unsigned int i = 0; i < snapshot->usage_count; i++) {
		const struct usage *usage = &snapshot->usages[i];
		struct tenant *tenant = find(census, usage->pid);

		if (!tenant) {
			tenant = array_push(&census->tenants, &census->count);
			census->starved |= !tenant;
			if (!tenant)
				continue;
			*tenant = (struct tenant){
				.pid = usage->pid,
				.is.uid = UID_UNKNOWN,
				.met_ns = snapshot->taken_ns,
			};
		}
		tenant->listed_ns = snapshot->taken_ns;
		learnt |= catch_up_on_crew(tenant);
		learnt |= tenant->match == TENANT_KNOWN &&
			  !gpu_set_has(tenant->former_gpus, usage->gpu);
		gpu_set_add(&tenant->gpus, usage->gpu);
		if (tenant->match != TENANT_UNMATCHED &&
		    snapshot->taken_ns - tenant->checked_ns < RECHECK_NS)
			continue;
		tenant->checked_ns = snapshot->taken_ns;
		if (identify(census, &snapshot->gpus[usage->gpu], &previous, tenant))
			previous = *tenant;
	}
	forget_departed(census, snapshot->taken_ns);
	return learnt || previous.match == TENANT_KNOWN;
}

bool census_is_certain(const struct census *census, const struct gpu *gpu,
		       const struct tenant *tenant)
{
	return tenant->match == TENANT_KNOWN && !census_is_foreign(census, gpu) &&
	       nodes_held_by(gpu, tenant->pid) != 0;
}

bool tenant_has_died(const struct tenant *tenant)
{
	struct process process;

	return tenant->match == TENANT_KNOWN &&
	       is_gone(process_read_ref(tenant->ref, &process), &process);
}
