#include "job/visits.h"

#include "base/array.h"
#include "job/overdraft.h"
#include "lock/sibling.h"

/* Drivers list a process a little after its memory appears, and for a little after its death. */
#define DOUBT_NS SEC
/* After so long with no figure for its load, a tolerated process cannot be called idle. */
#define UNWEIGHED_NS (3 * SEC)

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

/*
 * What a process was judged by may go with it, such as a share or a display server, while the
 * driver still lists it. All that is news then is the end of a doubt, or use of a new kind.
 */
static bool is_settled(const struct scene *scene, const struct visit *visit,
		       const struct usage *usage)
{
	if (visit->kind == EVENT_TOLERATED && usage->kinds & ~visit->usage_kinds)
		return false;
	return !visit->overdraft && visit->kind != EVENT_UNATTRIBUTED &&
	       tenant_has_died(census_find(scene->census, visit->pid));
}

/* Begins one if there is none. */
static struct visit *find_visit(struct guard *guard, const struct scene *scene,
				enum event_kind kind, const struct usage *usage, bool overdraft)
{
	for (size_t i = 0; i < guard->visit_count; i++) {
		struct visit *visit = &guard->visits[i];

		if (visit->gpu == usage->gpu && visit->pid == usage->pid &&
		    visit->overdraft == overdraft &&
		    (visit->kind == kind || is_settled(scene, visit, usage)))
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
 * Unattributed use counts only once it has lasted DOUBT_NS. A process that we can see counts at
 * once for the library, which guards shorter sections than that, and when it is surely not ours and
 * the only doubt is whether it has a share.
 */
static bool is_in_doubt(const struct guard *guard, const struct scene *scene,
			const struct visit *visit, const struct usage *usage)
{
	if (visit->kind != EVENT_UNATTRIBUTED || visit->last_ns - visit->first_ns >= DOUBT_NS)
		return false;

	const struct tenant *tenant = census_find(scene->census, visit->pid);

	return tenant->match != TENANT_KNOWN ||
	       (!guard->family->deduces && (siblings_may_include(guard->claim, tenant) ||
					    guard_kinship(guard, scene, usage) != KIN_FOREIGN));
}

void visits_sight(struct guard *guard, const struct scene *scene, enum event_kind kind,
		  const struct usage *usage)
{
	struct visit *visit = find_visit(guard, scene, kind, usage, false);

	if (!visit)
		return;
	visit->last_ns = scene->snapshot->taken_ns;
	visit->usage_kinds |= usage->kinds;
	if (!visit->reported && !is_in_doubt(guard, scene, visit, usage))
		report(guard, scene, visit, usage, visit->kind == EVENT_TOLERATED);
	prolong(visit, usage->memory_bytes);
	if (visit->load_matters)
		weigh_load(guard, scene, visit, usage);
}

/* Ours above its budget is a stray, and a fellow above its own intrudes on the room of the rest. */
void visits_sight_overdraft(struct guard *guard, const struct scene *scene,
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

void visits_see_off(struct guard *guard, unsigned int gpu, int64_t now_ns)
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
