#include "job/guard.h"

#include "base/array.h"
#include "base/clock.h"
#include "job/overdraft.h"
#include "lock/role.h"

/* Drivers list a process a little after its memory appears, and for a little after its death. */
#define DOUBT_NS SEC
#define LOAD_NS (400 * MSEC)
#define UNWEIGHED_NS (3 * SEC)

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

static void describe_visit(const struct scene *scene, struct event *event)
{
	const struct tenant *tenant = census_find(scene->census, event->pid);
	const struct posting *lease = board_lease_of_tenant(scene->board, tenant);
	struct text text = TEXT(event->message);

	text_add(&text, "%s%s on GPU %u: ", event_kind_name(event->kind),
		 event->kind == EVENT_UNATTRIBUTED || event->kind == EVENT_TOLERATED ? " use" : "",
		 event->gpu);
	if (!event->pid) {
		text_add(&text,
			 "%s that no visible process accounts for. If that is the job's own, as "
			 "managed memory is, add --tolerate memory:SIZE",
			 format_size(event->memory_bytes.value).text);
		return;
	}

	describe_process(&text, event->pid, &event->is, event->memory_bytes, NULL);
	if (event->kind == EVENT_INTRUDER && lease)
		text_add(&text, ", %s lease %s",
			 gpu_set_has(lease->claim.gpus, event->gpu) ? "which has" : "a stray from",
			 lease->claim.id);
	else if (event->kind == EVENT_STRAY)
		text_add(&text, " is part of this job, but that GPU is not part of its lease");
	else if (event->kind == EVENT_UNATTRIBUTED && tenant->match == TENANT_KNOWN)
		text_add(&text, " may or may not be part of this job");
	else if (event->kind == EVENT_UNATTRIBUTED)
		text_add(&text, " is the driver's number for a process that cannot be found here");
	else if (event->kind == EVENT_TOLERATED && !event->harmless)
		text_add(&text, " is keeping the GPU %d%% busy",
			 (int)event->utilization_percent.value);
}

static void report(struct guard *guard, const struct scene *scene, struct visit *visit,
		   const struct usage *usage, bool harmless)
{
	struct event event = {
		.kind = visit->kind,
		.harmless = harmless,
		.silent = harmless,
		.at_ns = visit->load.since_ns ?: visit->first_ns,
		.until_ns = visit->last_ns,
		.gpu = visit->gpu,
		.pid = visit->pid,
		.is = census_find(scene->census, visit->pid)->is,
		.memory_bytes = usage->memory_bytes,
		.utilization_percent = visit->load.since_ns
					       ? reading_of(load_mean_percent(&visit->load))
					       : usage->utilization_percent,
	};

	text_set(event.gpu_id, scene->snapshot->gpus[visit->gpu].is.id);
	describe_visit(scene, &event);
	visit->reported = true;
	visit->event = journal_add(guard->journal, &event);
}

/* Where the driver has no figure for each process, only an idle GPU proves that one is idle. */
static void weigh_load(struct guard *guard, const struct scene *scene, struct visit *visit,
		       const struct usage *usage)
{
	const struct gpu *gpu = &scene->snapshot->gpus[visit->gpu];
	bool by_gpu = gpu->process_load_unsupported && !usage->utilization_percent.known;
	struct reading load = by_gpu ? gpu->utilization_percent : usage->utilization_percent;
	bool works = load.known && load_add(&visit->load, visit->last_ns, load.value);
	/* An AMD partition has no figure at all. */
	bool unweighed = by_gpu && visit->last_ns - later(visit->first_ns, visit->load.read_ns) >=
					   UNWEIGHED_NS;

	if (!works && !unweighed)
		return;

	visit->load_matters = false;
	if (by_gpu)
		journal_add_for_gpus(guard->journal, EVENT_BLIND, gpu_set_of(visit->gpu),
				     "the driver does not say whether a tolerated process is idle");
	else
		report(guard, scene, visit, usage, false);
}

static struct visit *find_visit(struct guard *guard, const struct scene *scene,
				enum event_kind kind, const struct usage *usage, bool overdraft)
{
	for (size_t i = 0; i < guard->visit_count; i++) {
		struct visit *visit = &guard->visits[i];

		if (visit->kind == kind && visit->gpu == usage->gpu && visit->pid == usage->pid &&
		    visit->overdraft == overdraft)
			return visit;
	}

	struct visit *visit = array_push(&guard->visits, &guard->visit_count);

	if (visit)
		*visit = (struct visit){
			.kind = kind,
			.gpu = usage->gpu,
			.pid = usage->pid,
			.first_ns = scene->snapshot->taken_ns,
			.overdraft = overdraft,
			/* The MPS server's load is that of its clients. */
			.load_matters =
				kind == EVENT_TOLERATED &&
				!tenant_is_mps_server(census_find(scene->census, usage->pid)),
			.evict_ns = NEVER,
		};
	else
		guard_go_blind(guard, guard->leased, "out of memory");
	return visit;
}

static void prolong(struct visit *visit, struct reading memory_bytes)
{
	if (visit->event) {
		visit->event->until_ns = visit->last_ns;
		reading_raise(&visit->event->memory_bytes, memory_bytes);
	}
}

/*
 * The library guards sections that are shorter than that, and a living process is no artefact. Nor
 * is one that is surely not ours, of which the only doubt is whether it has a share.
 */
static bool is_in_doubt(const struct guard *guard, const struct scene *scene,
			const struct visit *visit, const struct usage *usage)
{
	if (visit->kind != EVENT_UNATTRIBUTED || visit->last_ns - visit->first_ns >= DOUBT_NS)
		return false;
	return census_find(scene->census, visit->pid)->match != TENANT_KNOWN ||
	       (!guard->family->deduces && guard_kinship(guard, scene, usage) != KIN_FOREIGN);
}

static void sight(struct guard *guard, const struct scene *scene, enum event_kind kind,
		  const struct usage *usage)
{
	struct visit *visit = find_visit(guard, scene, kind, usage, false);

	if (!visit)
		return;
	visit->last_ns = scene->snapshot->taken_ns;
	if (!visit->reported && !is_in_doubt(guard, scene, visit, usage))
		report(guard, scene, visit, usage, kind == EVENT_TOLERATED);
	prolong(visit, usage->memory_bytes);
	if (visit->load_matters)
		weigh_load(guard, scene, visit, usage);
}

/* Ours above its budget is a stray, and a fellow above its own intrudes on the room of the rest. */
static void sight_overdraft(struct guard *guard, const struct scene *scene,
			    const struct claim *lease, const struct spending *spending)
{
	if (spending->used_bytes <= spending->budget_bytes)
		return;

	struct usage job = { .gpu = spending->largest->gpu, .pid = lease->root.pid };
	enum event_kind kind = lease == guard->claim ? EVENT_STRAY : EVENT_INTRUDER;
	struct visit *visit = find_visit(guard, scene, kind, &job, true);

	if (!visit)
		return;
	visit->last_ns = scene->snapshot->taken_ns;
	if (!visit->reported) {
		struct event event = overdraft_event(scene, kind, lease, spending);

		visit->reported = true;
		visit->event = journal_add(guard->journal, &event);
	}
	prolong(visit, reading_of(spending->used_bytes));
}

static void see_off(struct guard *guard, unsigned int gpu, int64_t now_ns)
{
	size_t kept = 0;

	for (size_t i = 0; i < guard->visit_count; i++) {
		const struct visit *visit = &guard->visits[i];

		if (visit->gpu != gpu || visit->last_ns == now_ns)
			guard->visits[kept++] = *visit;
		else if (visit->event)
			visit->event->until_ns = now_ns;
	}
	guard->visit_count = kept;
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

enum kinship guard_kinship(const struct guard *guard, const struct scene *scene,
			   const struct usage *usage)
{
	const struct tenant *tenant = census_find(scene->census, usage->pid);
	const struct posting *its = board_run_of_tenant(scene->board, tenant);
	const struct posting *ours = board_find_lease(scene->board, guard->claim->id);

	/* A run that draws from our lease is ours, wherever it was started. */
	if (its && ours && posting_speaks_for(its, ours) &&
	    board_draws_from(scene->board, &its->claim, ours))
		return KIN_OWN;
	return family_judge(guard->family, scene->census, &scene->snapshot->gpus[usage->gpu],
			    usage->pid);
}

/* A nested run shares its GPUs with the outer job and with what that tolerates, not with siblings.
 */
static bool outer_lease_allows(const struct guard *guard, const struct scene *scene,
			       const struct usage *usage)
{
	const struct posting *its =
		board_run_of_tenant(scene->board, census_find(scene->census, usage->pid));

	/* Even once it has run out: an expiry makes no intruder of its owner. */
	if (guard->claim->in_reservation && !its &&
	    census_find(scene->census, usage->pid)->is.uid == geteuid())
		return true;

	const struct posting *parent = board_find_lease(scene->board, guard->claim->parent);

	if (parent && parent->uid != guard->claim->parent_uid)
		return false;
	return *guard->claim->parent && (its ? board_draws_from(scene->board, guard->claim, its)
					     : role_of(scene, usage) == ROLE_TOLERATED);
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
		sight(guard, scene, EVENT_STRAY, usage);
	if (!leased || kin == KIN_OWN)
		return;

	enum fellowship fellowship = fellows_judge(&guard->fellows, scene, guard->claim, usage);

	if (fellowship == FELLOW_SURELY)
		return;
	if (occupancy_tolerates(scene, usage) || outer_lease_allows(guard, scene, usage))
		sight(guard, scene, EVENT_TOLERATED, usage);
	else if (kin == KIN_FOREIGN && fellowship == FELLOW_NOT)
		sight(guard, scene, EVENT_INTRUDER, usage);
	else
		sight(guard, scene, EVENT_UNATTRIBUTED, usage);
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
		sight_overdraft(guard, scene, guard->claim, &ours);

	for (const struct claim *own = guard->claim; own;
	     own = fellows_next_share(scene->board, own)) {
		in_doubt |= claim_is_share(own) && ours.in_doubt;
		board_foreach(posting, scene->board) {
			if (!share_is_fellow(posting, own, gpu) ||
			    (posting->local && process_same(posting->claim.root, own->root)))
				continue;

			struct spending theirs = share_spending(scene, posting, gpu);

			sight_overdraft(guard, scene, &posting->claim, &theirs);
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
	if (judge_budgets(guard, scene, gpu))
		guard->blind = gpu_set_minus(guard->blind, gpu_set_of(gpu));
	else
		guard_go_blind(guard, gpu_set_of(gpu),
			       "the driver does not say how much memory each share uses");
	if (excess.memory_bytes.value)
		sight(guard, scene, EVENT_UNATTRIBUTED, &excess);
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
		see_off(guard, gpu, snapshot->taken_ns);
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
