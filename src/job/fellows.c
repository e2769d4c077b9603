#include "job/fellows.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/scoped.h"
#include "lock/sibling.h"

/* A program that uses the library keeps its context from the end of its lease until it exits. */
#define LEAVING_NS (10 * SEC)
/* Looks can be 2 ms apart, and with a long queue a reading of the board takes as long. */
#define UNSETTLED_NS (500 * MSEC)

void fellows_clear(struct fellows *fellows)
{
	free(fellows->lately);
	*fellows = (struct fellows){ 0 };
}

const struct claim *fellows_next_share(const struct board *board, const struct claim *claim)
{
	const struct posting *outer = share_around(board, claim);

	/* A lease is asked for before any inside it, so claims that name each other end this. */
	return outer && claim_precedes(&outer->claim, claim) ? &outer->claim : NULL;
}

static void forget_departed(struct fellows *fellows, int64_t now_ns)
{
	size_t kept = 0;

	for (size_t i = 0; i < fellows->count; i++)
		if (now_ns - fellows->lately[i].seen_ns < LEAVING_NS)
			fellows->lately[kept++] = fellows->lately[i];
	fellows->count = kept;
}

static struct fellow *recall(const struct fellows *fellows, struct fellow fellow)
{
	for (size_t i = 0; i < fellows->count; i++)
		if (fellows->lately[i].gpu == fellow.gpu &&
		    process_same(fellows->lately[i].ref, fellow.ref))
			return &fellows->lately[i];
	return NULL;
}

static struct fellow sighting_of(const struct scene *scene, const struct usage *usage)
{
	return (struct fellow){ .ref = census_find(scene->census, usage->pid)->ref,
				.gpu = usage->gpu,
				.seen_ns = scene->snapshot->taken_ns };
}

static void remember(struct fellows *fellows, struct fellow fellow)
{
	struct fellow *slot =
		recall(fellows, fellow) ?: array_push(&fellows->lately, &fellows->count);

	if (slot)
		*slot = fellow;
}

void fellows_remember_guest(struct fellows *fellows, const struct scene *scene,
			    const struct usage *usage)
{
	struct fellow guest = sighting_of(scene, usage);

	guest.unsettled = true;
	remember(fellows, guest);
}

enum fellowship fellows_judge(struct fellows *fellows, const struct scene *scene,
			      const struct claim *own, const struct usage *usage)
{
	const struct tenant *tenant = census_find(scene->census, usage->pid);
	enum fellowship closest = FELLOW_NOT;
	bool shares = false;

	for (; own; own = fellows_next_share(scene->board, own)) {
		enum fellowship fellowship = share_fellowship(scene, own, usage);

		if (fellowship == FELLOW_NOT && siblings_may_include(own, tenant))
			fellowship = FELLOW_PERHAPS;
		closest = fellowship > closest ? fellowship : closest;
		shares |= claim_admits_fellows(own);
	}
	if (tenant->match != TENANT_KNOWN)
		return closest;
	if (shares && closest == FELLOW_SURELY) {
		remember(fellows, sighting_of(scene, usage));
		return FELLOW_SURELY;
	}

	struct fellow *leaving = recall(fellows, sighting_of(scene, usage));

	if (leaving) {
		leaving->unsettled = true;
		return FELLOW_SURELY;
	}
	/* One that has ended since the sample may have given up its share as well. */
	if (shares && closest == FELLOW_NOT && !process_running(tenant->ref))
		return FELLOW_PERHAPS;
	return closest;
}

static uint64_t digest_of(const struct snapshot *snapshot, struct gpu_set gpus)
{
	uint64_t digest = 0;

	gpu_set_foreach(gpu, gpus)
		snapshot_foreach_usage(usage, snapshot, gpu)
			digest = digest * 31 + usage->memory_bytes.value + (uint64_t)usage->pid;
	return digest;
}

static bool has_changed(const struct state *state, const struct posting *posting)
{
	scoped_fd int fd = board_follow(state, posting);

	return fd < 0;
}

static bool unsettled_are_due(struct fellows *fellows, int64_t now_ns)
{
	for (size_t i = 0; now_ns >= fellows->due_ns && i < fellows->count; i++) {
		if (fellows->lately[i].unsettled) {
			fellows->due_ns = now_ns + UNSETTLED_NS;
			return true;
		}
	}
	return false;
}

/* A share that the board lacks matters only once its job takes memory, or was due to have left. */
bool fellows_have_news(struct fellows *fellows, const struct scene *scene,
		       const struct state *state, const struct claim *own)
{
	struct fellows before = *fellows;

	forget_departed(fellows, scene->snapshot->taken_ns);

	bool due = unsettled_are_due(fellows, scene->snapshot->taken_ns) ||
		   fellows->count != before.count;

	if (!claim_admits_fellows(own) && !fellows_next_share(scene->board, own))
		return due;
	fellows->digest = digest_of(scene->snapshot, own->gpus);
	if (due || fellows->digest != before.digest)
		return true;
	board_foreach(posting, scene->board)
		if (claim_is_share(&posting->claim) &&
		    gpu_set_overlap(posting->claim.gpus, own->gpus) && has_changed(state, posting))
			return true;
	return false;
}
