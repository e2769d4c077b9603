#include "lock/backfill.h"

void backfill_begin(struct backfill *backfill, const struct board *board, const struct claim *own)
{
	backfill->stuck = backfill->firm = (struct gpu_set){ 0 };
	for (unsigned int gpu = 0; gpu < GPU_MAX; gpu++)
		backfill->any_wall_ns[gpu] = backfill->whole_wall_ns[gpu] = NEVER;

	board_foreach(posting, board) {
		const struct claim *lease = &posting->claim;

		if (!board_is_rival(board, posting, own) || !lease->since_wall_ns)
			continue;
		gpu_set_foreach(gpu, lease->gpus) {
			int64_t *any_ns = &backfill->any_wall_ns[gpu];
			int64_t *whole_ns = &backfill->whole_wall_ns[gpu];

			*any_ns = earlier(*any_ns, lease->since_wall_ns);
			if (!claim_is_share(lease))
				*whole_ns = earlier(*whole_ns, lease->since_wall_ns);
		}
	}
}

/* An old share does not count against another: it may be the borrowers that fill the GPU. */
static struct gpu_set held_before(const struct backfill *backfill, const struct claim *waiter)
{
	const int64_t *since_ns =
		claim_is_share(waiter) ? backfill->whole_wall_ns : backfill->any_wall_ns;
	struct gpu_set gpus = { 0 };

	gpu_set_foreach(gpu, waiter->wants)
		if (since_ns[gpu] < waiter->since_wall_ns)
			gpu_set_add(&gpus, gpu);
	return gpus;
}

void backfill_add(struct backfill *backfill, const struct claim *waiter)
{
	struct gpu_set reach = gpu_set_minus(waiter->wants, held_before(backfill, waiter));

	/* One that cannot borrow is as stuck as those that it has to follow. */
	if (!waiter->brief)
		reach = gpu_set_minus(reach, backfill->stuck);

	if (waiter->undecided)
		backfill->firm = gpu_set_first(GPU_MAX);
	else if (gpu_set_count(reach) < waiter->count)
		backfill->stuck = gpu_set_or(backfill->stuck, waiter->wants);
	else
		backfill->firm = gpu_set_or(backfill->firm, waiter->wants);
}
