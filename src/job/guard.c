#include "job/guard.h"

#include "base/clock.h"
#include "job/visits.h"
#include "lock/role.h"

/* Between readings of the load of a tolerated process that is at rest. */
#define LOAD_NS (400 * MSEC)

void guard_clear(struct guard *guard)
{
	free(take_ptr(&guard->visits));
	guard->visit_count = 0;
	fellows_clear(&guard->fellows);
}

void guard_add_gpu(struct guard *guard, unsigned int gpu, int64_t since_ns)
{
	gpu_set_add(&guard->leased, gpu);
	guard->seen_ns[gpu] = guard->seen_ns[gpu] ?: since_ns;
}

void guard_go_blind(struct guard *guard, struct gpu_set gpus, const char *reason)
{
	gpus = gpu_set_minus(gpu_set_and(gpus, guard->leased), guard->blind);
	guard->blind = gpu_set_or(guard->blind, gpus);
	if (gpu_set_count(gpus))
		journal_add_for_gpus(guard->journal, EVENT_BLIND, gpus, reason);
}

int64_t guard_mind_gaps(struct guard *guard, int64_t now_ns)
{
	struct record *record = guard->journal->record;
	struct gpu_set overdue = { 0 };
	int64_t next_ns = NEVER;

	gpu_set_foreach(gpu, guard->leased) {
		int64_t gap_ns = now_ns - guard->seen_ns[gpu];

		record->longest_blind_ns = later(record->longest_blind_ns, gap_ns);
		if (gap_ns > GUARD_BLIND_NS)
			gpu_set_add(&overdue, gpu);
		else
			next_ns = earlier(next_ns, guard->seen_ns[gpu] + GUARD_BLIND_NS + 1);
	}
	guard_go_blind(guard, overdue,
		       "no sample for over 2s; the driver stalled, or gpudibs was not running");
	return next_ns;
}

void guard_break_off(struct guard *guard)
{
	guard_mind_gaps(guard, clock_now_ns());
	guard_go_blind(guard, gpu_set_minus(guard->leased, guard->seen),
		       "the watch ended before its first sample");
}

bool guard_is_delegated(const struct guard *guard, const struct scene *scene, pid_t pid)
{
	const struct tenant *tenant = census_find(scene->census, pid);
	const struct posting *its = board_run_of(scene->board, &tenant->lineage);

	if (!its || !guard->claim->watched)
		return false;
	for (size_t i = 0; i < tenant->lineage.count &&
			   !process_same(tenant->lineage.refs[i], guard->claim->root);
	     i++)
		if (process_same(tenant->lineage.refs[i], its->claim.root))
			return true;
	return false;
}

/* A run that draws from our lease is ours, wherever it was started. */
static bool draws_from_us(const struct guard *guard, const struct scene *scene,
			  const struct usage *usage)
{
	const struct tenant *tenant = census_find(scene->census, usage->pid);
	const struct posting *its = board_run_of_tenant(scene->board, tenant);
	const struct posting *ours = board_find_lease(scene->board, guard->claim->id);

	return its && ours && posting_speaks_for(its, ours) &&
	       board_draws_from(scene->board, &its->claim, ours);
}

static enum kinship descent_of(const struct guard *guard, const struct scene *scene,
			       const struct usage *usage)
{
	return family_judge(guard->family, scene->census, &scene->snapshot->gpus[usage->gpu],
			    usage->pid);
}

enum kinship guard_kinship(const struct guard *guard, const struct scene *scene,
			   const struct usage *usage)
{
	return draws_from_us(guard, scene, usage) ? KIN_OWN : descent_of(guard, scene, usage);
}

/* A nested run shares its GPUs with the outer job and what that tolerates, not with siblings. */
static bool outer_lease_allows(const struct guard *guard, const struct scene *scene,
			       const struct usage *usage)
{
	const struct tenant *tenant = census_find(scene->census, usage->pid);
	const struct posting *its = board_run_of_tenant(scene->board, tenant);

	/* Even once it has run out: an expiry makes no intruder of its owner. */
	if (guard->claim->in_reservation && !its && tenant->is.uid == geteuid())
		return true;

	const struct posting *parent = board_find_lease(scene->board, guard->claim->parent);

	if (!*guard->claim->parent || (parent && parent->uid != guard->claim->parent_uid))
		return false;
	if (its)
		return board_draws_from(scene->board, guard->claim, its);
	return role_of(scene, usage) == ROLE_TOLERATED;
}

/* A program that uses the library may hold several leases, and its tree is the job of each. */
static bool is_under_twin_lease(const struct guard *guard, const struct scene *scene,
				unsigned int gpu)
{
	board_foreach(posting, scene->board)
		if (gpu_set_has(posting->claim.gpus, gpu) && posting->local &&
		    posting->uid == geteuid() && claim_is_peer(&posting->claim, guard->claim) &&
		    process_same(posting->claim.root, guard->claim->root))
			return true;
	return false;
}

static void judge_usage(struct guard *guard, const struct scene *scene, const struct usage *usage)
{
	enum kinship kin = guard_kinship(guard, scene, usage);
	bool leased = gpu_set_has(guard->leased, usage->gpu);

	if (!leased && kin == KIN_OWN && !guard->roams &&
	    !is_under_twin_lease(guard, scene, usage->gpu) &&
	    !usage_is_a_window(scene->snapshot, usage) &&
	    !guard_is_delegated(guard, scene, usage->pid))
		visits_sight(guard, scene, EVENT_STRAY, usage);
	if (leased && draws_from_us(guard, scene, usage) &&
	    descent_of(guard, scene, usage) != KIN_OWN)
		fellows_remember_guest(&guard->fellows, scene, usage);
	if (!leased || kin == KIN_OWN)
		return;

	enum fellowship fellowship = fellows_judge(&guard->fellows, scene, guard->claim, usage);

	if (fellowship == FELLOW_SURELY)
		return;
	if (occupancy_tolerates(scene, usage) || outer_lease_allows(guard, scene, usage))
		visits_sight(guard, scene, EVENT_TOLERATED, usage);
	else if (kin == KIN_FOREIGN && fellowship == FELLOW_NOT)
		visits_sight(guard, scene, EVENT_INTRUDER, usage);
	else
		visits_sight(guard, scene, EVENT_UNATTRIBUTED, usage);
}

/* Returns whether the driver gives all the figures that it takes. */
static bool judge_budgets(struct guard *guard, const struct scene *scene, unsigned int gpu)
{
	struct spending ours = share_budget(scene->board, guard->claim, gpu);
	bool in_doubt = false;

	if (!claim_is_share(guard->claim) && !fellows_next_share(scene->board, guard->claim))
		return true;
	snapshot_foreach_usage(usage, scene->snapshot, gpu)
		if (guard_kinship(guard, scene, usage) == KIN_OWN)
			share_spend(&ours, usage);
	if (claim_is_share(guard->claim))
		visits_sight_overdraft(guard, scene, guard->claim, &ours);

	for (const struct claim *own = guard->claim; own;
	     own = fellows_next_share(scene->board, own)) {
		in_doubt |= claim_is_share(own) && ours.in_doubt;
		board_foreach(posting, scene->board) {
			if (!share_is_fellow(posting, own, gpu) ||
			    (posting->local && process_same(posting->claim.root, own->root)))
				continue;

			struct spending theirs = share_spending(scene, posting, gpu);

			visits_sight_overdraft(guard, scene, &posting->claim, &theirs);
			in_doubt |= theirs.in_doubt;
		}
	}
	return !in_doubt;
}

static void judge_leased(struct guard *guard, const struct scene *scene, unsigned int gpu)
{
	const struct gpu *device = &scene->snapshot->gpus[gpu];
	struct usage excess = {
		.gpu = gpu,
		.memory_bytes = reading_of(occupancy_excess_bytes(scene, gpu)),
	};

	if (!device->processes_known) {
		guard_go_blind(guard, gpu_set_of(gpu),
			       device->processes_partial
				       ? "its driver shows only the processes that we may inspect"
				       : "the driver does not list its processes");
		return;
	}
	/* An unmatched pid counts only once it has lasted, and this may be the last look. */
	if (scene->census->starved) {
		guard_go_blind(guard, gpu_set_of(gpu),
			       "out of memory or descriptors to look up the processes on the GPUs");
		return;
	}
	if (judge_budgets(guard, scene, gpu))
		guard->blind = gpu_set_minus(guard->blind, gpu_set_of(gpu));
	else
		guard_go_blind(guard, gpu_set_of(gpu),
			       "the driver does not say how much memory each share uses");
	if (excess.memory_bytes.value)
		visits_sight(guard, scene, EVENT_UNATTRIBUTED, &excess);
}

/* A sampler that starts after a GPU has vanished counts the rest differently. */
static bool is_renumbered(const struct guard *guard, const struct snapshot *snapshot)
{
	gpu_set_foreach(gpu, guard->leased)
		if (gpu >= snapshot->gpu_count ||
		    (gpu_answered(&snapshot->gpus[gpu]) &&
		     strcmp(snapshot->gpus[gpu].is.id,
			    guard->journal->record->accounts[gpu].is.id) != 0))
			return true;
	return false;
}

void guard_judge(struct guard *guard, const struct scene *scene)
{
	const struct snapshot *snapshot = scene->snapshot;

	guard_mind_gaps(guard, snapshot->taken_ns);
	if (is_renumbered(guard, snapshot)) {
		guard_go_blind(guard, guard->leased, "the machine's GPUs have changed");
		return;
	}
	for (unsigned int gpu = 0; gpu < snapshot->gpu_count; gpu++) {
		const struct gpu *device = &snapshot->gpus[gpu];

		if (device->sampled && *device->fault)
			guard_go_blind(guard, gpu_set_of(gpu), device->fault);
		if (!gpu_answered(device))
			continue;
		if (device->processes_known || device->processes_partial) {
			gpu_set_add(&guard->seen, gpu);
			guard->seen_ns[gpu] = snapshot->taken_ns;
		}

		snapshot_foreach_usage(usage, snapshot, gpu)
			judge_usage(guard, scene, usage);
		if (gpu_set_has(guard->leased, gpu))
			judge_leased(guard, scene, gpu);
		visits_see_off(guard, gpu, snapshot->taken_ns);
	}
}

int64_t guard_load_interval_ns(const struct guard *guard)
{
	int64_t interval_ns = NEVER;

	for (size_t i = 0; i < guard->visit_count; i++)
		if (guard->visits[i].load_matters)
			interval_ns =
				earlier(interval_ns, guard->visits[i].load.since_ns ? 0 : LOAD_NS);
	return interval_ns;
}
