#include "lock/turns.h"

#include "base/array.h"
#include "base/scoped.h"
#include "lock/line.h"

/* How many of one user's waiters have asked for each GPU so far. */
struct tally {
	uid_t uid;
	unsigned int waiters[GPU_MAX];
};

struct tallies {
	struct tally *users;
	size_t count;
};

static void tallies_clear(struct tallies *tallies)
{
	free(tallies->users);
}

static struct tally *tally_of(struct tallies *tallies, uid_t uid)
{
	for (size_t i = 0; i < tallies->count; i++)
		if (tallies->users[i].uid == uid)
			return &tallies->users[i];

	struct tally *tally = array_push(&tallies->users, &tallies->count);

	if (tally)
		*tally = (struct tally){ .uid = uid };
	return tally;
}

/* From 0. It goes by the least crowded GPU, so that a user's wait for one costs none elsewhere. */
static unsigned int round_of(const struct tally *tally, struct gpu_set gpus)
{
	unsigned int round = UINT_MAX;

	gpu_set_foreach(gpu, gpus)
		if (tally->waiters[gpu] < round)
			round = tally->waiters[gpu];
	return round;
}

static void count_in(struct tally *tally, struct gpu_set gpus)
{
	gpu_set_foreach(gpu, gpus)
		tally->waiters[gpu]++;
}

static unsigned int own_round(const struct board *board, const struct claim *own, uid_t uid)
{
	struct tally tally = { .uid = uid };

	board_foreach(posting, board)
		if (posting->uid == uid && line_is_ahead(posting, own))
			count_in(&tally, claim_interest(&posting->claim));
	return round_of(&tally, claim_interest(own));
}

struct turn turns_find(const struct board *board, const struct claim *own, uid_t uid)
{
	scoped(tallies_clear) struct tallies tallies = { 0 };
	unsigned int round = own_round(board, own, uid);
	struct turn turn = { .order = own->order };
	bool would_pass = false;
	int64_t previous = 0;

	board_foreach(posting, board) {
		struct gpu_set gpus = claim_interest(&posting->claim);

		if (!line_is_ahead(posting, own))
			continue;

		struct tally *tally = tally_of(&tallies, posting->uid);
		int64_t gap = posting->claim.order - previous;

		if (!tally)
			return (struct turn){ .order = own->order };
		if (gpu_set_overlap(gpus, claim_interest(own))) {
			bool yields = posting->uid != uid && round_of(tally, gpus) > round;

			if (!yields)
				turn = (struct turn){ own->order, would_pass ? posting : NULL };
			else if (turn.order == own->order && gap > 1)
				turn.order = previous + gap / 2;
			would_pass |= yields;
		}
		count_in(tally, gpus);
		previous = posting->claim.order;
	}
	return turn;
}
