#include "lock/line.h"

bool line_is_ahead(const struct posting *posting, const struct claim *own)
{
	const struct claim *other = &posting->claim;

	return other->state == CLAIM_WAITING && !posting->stale && claim_is_peer(other, own) &&
	       claim_precedes(other, own);
}

static struct gpu_set wanted_by(const struct claim *claim)
{
	return claim->undecided ? gpu_set_first(GPU_MAX) : claim->wants;
}

/* What is busy to one waiter may be free to another with other rules, or in another container. */
static struct gpu_set reported_busy(const struct posting *posting, const struct claim *own)
{
	bool same_eyes = posting->local && strcmp(posting->claim.tolerates, own->tolerates) == 0;

	return same_eyes ? gpu_set_minus(posting->claim.busy, posting->claim.wants)
			 : (struct gpu_set){ 0 };
}

struct standing line_stand(const struct board *board, const struct claim *own,
			   struct gpu_set eligible)
{
	struct standing standing = { .place = 1, .held = board_held_against(board, own) };

	board_foreach(posting, board) {
		if (!line_is_ahead(posting, own))
			continue;

		struct gpu_set wants = wanted_by(&posting->claim);
		struct gpu_set open = gpu_set_minus(gpu_set_minus(wants, posting->claim.busy),
						    gpu_set_or(standing.held, standing.promised));

		standing.place += gpu_set_overlap(gpu_set_or(wants, posting->claim.busy), eligible);
		standing.blind_ahead |= posting->claim.undecided;
		standing.moving |= gpu_set_count(open) >= (posting->claim.count ?: 1);
		standing.promised = gpu_set_or(standing.promised, wants);
		standing.busy = gpu_set_or(standing.busy, reported_busy(posting, own));
	}
	standing.busy = gpu_set_minus(standing.busy, standing.held);
	return standing;
}

const struct posting *line_blocker(const struct board *board, const struct claim *own,
				   unsigned int gpu)
{
	const struct posting *waiter = NULL, *holder = NULL;

	board_foreach(posting, board) {
		if (line_is_ahead(posting, own) &&
		    gpu_set_has(gpu_set_or(wanted_by(&posting->claim), reported_busy(posting, own)),
				gpu))
			waiter = posting;
		if (gpu_set_has(posting->claim.gpus, gpu) && claim_is_peer(&posting->claim, own))
			holder = posting;
	}
	return waiter ?: holder;
}

struct gpu_set line_wants(const struct demand *demand, struct gpu_set unusable)
{
	struct gpu_set wants = gpu_set_minus(gpu_list_to_set(&demand->eligible), unusable);

	return gpu_set_count(wants) >= demand->count ? wants : (struct gpu_set){ 0 };
}

struct gpu_set line_spare(const struct demand *demand, struct gpu_set available,
			  struct gpu_set shared)
{
	gpu_set_foreach(gpu, shared)
		if (gpu_set_count(available) > demand->count)
			available = gpu_set_minus(available, gpu_set_of(gpu));
	return available;
}

struct gpu_list line_choose(const struct demand *demand, struct gpu_set available)
{
	struct gpu_set chosen =
		line_wants(demand, gpu_set_minus(gpu_set_first(GPU_MAX), available));
	struct gpu_list gpus = { 0 };

	/* The highest are kept, since people with no lease land on GPU 0. */
	while (gpu_set_count(chosen) > demand->count)
		chosen = gpu_set_minus(chosen, gpu_set_of(gpu_set_next(chosen, 0)));
	for (unsigned int i = 0; i < demand->eligible.count; i++)
		if (gpu_set_has(chosen, demand->eligible.gpus[i]))
			gpu_list_add(&gpus, demand->eligible.gpus[i]);
	return gpus;
}
