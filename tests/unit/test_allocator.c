/* The queue's decisions, driven through random arrivals and ends on a clock of our own. */
#include <stdlib.h>

#include "lock/backfill.h"
#include "lock/line.h"
#include "lock/quota.h"
#include "lock/turns.h"
#include "lock/vacancy.h"
#include "unit.h"

#define GPUS 6U
#define USERS 4U
#define JOBS 60U
#define SEEDS 8U
#define CAPACITY_BYTES (79 * GIB)
/* In ticks, which stand in for the nanoseconds of a claim. */
#define SHORT_TICKS 4
#define LONG_TICKS 40

struct job {
	struct demand demand;
	int64_t ticks, ends, due;
	unsigned int passed_by[USERS];
	bool is_users_first;
};

struct world {
	uint64_t seed;
	unsigned int max_gpus;
	bool uniform, racy; /* All accept every GPU; some decide from an older board. */

	int64_t now;
	struct snapshot *machine;
	struct posting postings[JOBS], old_postings[JOBS];
	struct board board, old_board;
	struct job jobs[JOBS];
	unsigned int arrived, served, borrowed, packed, withdrawn;
};

static struct job *job_of(struct world *world, const struct claim *claim)
{
	return &world->jobs[claim->root.pid - 1];
}

static int compare(const void *a, const void *b)
{
	return claim_precedes(b, a) - claim_precedes(a, b);
}

static uint64_t draw(struct world *world, uint64_t bound)
{
	return random_below(&world->seed, bound);
}

static struct gpu_set eligible_of(const struct job *job)
{
	return gpu_list_to_set(&job->demand.eligible);
}

static void check_holders(const struct world *world)
{
	struct gpu_set of_user[USERS] = { 0 };

	for (unsigned int gpu = 0; gpu < GPUS; gpu++) {
		unsigned int holders = 0, whole = 0;
		uint64_t bytes = 0;

		board_foreach(posting, &world->board) {
			if (!gpu_set_has(posting->claim.gpus, gpu))
				continue;
			holders++;
			whole += !posting->claim.share_bytes.known;
			bytes += posting->claim.share_bytes.value;
			gpu_set_add(&of_user[posting->uid], gpu);
		}
		assert_true(!whole || holders == 1);
		assert_true(bytes <= CAPACITY_BYTES);
	}
	for (unsigned int user = 0; world->max_gpus && user < USERS; user++)
		assert_in_range(gpu_set_count(of_user[user]), 0, world->max_gpus);
}

/* Only a short job takes what an earlier waiter wants, and a user's first waits one turn. */
static void check_overtaking(struct world *world, const struct posting *taker)
{
	bool borrowed = false;

	board_foreach(posting, &world->board)
		borrowed |= line_is_ahead(posting, &taker->claim) &&
			    gpu_set_overlap(posting->claim.wants, taker->claim.gpus);
	world->borrowed += borrowed;
	assert_true(!borrowed || taker->claim.brief);

	board_foreach(posting, &world->board) {
		struct job *job = job_of(world, &posting->claim);

		if (world->uniform && !taker->claim.brief && job->is_users_first &&
		    posting->claim.state == CLAIM_WAITING && posting->uid != taker->uid)
			assert_int_equal(++job->passed_by[taker->uid], 1);
	}
}

/* As lease_take_within() does it: first the claim, then a look at everyone else's. */
static bool take(struct world *world, struct posting *posting, struct gpu_set gpus)
{
	struct claim *own = &posting->claim;
	struct claim held = *own;
	bool conflict = gpu_set_overlap(board_held_against(&world->board, own), gpus);

	held.gpus = gpus;
	gpu_set_foreach(gpu, gpus)
		conflict |= share_booked_bytes(&world->board, own, gpu) + own->share_bytes.value >
			    CAPACITY_BYTES;
	if (conflict || quota_is_exceeded(&world->board, &held, posting->uid, world->max_gpus)) {
		world->withdrawn++;
		return false;
	}
	*own = held;
	own->state = CLAIM_HELD;
	own->since_wall_ns = world->now;
	own->wants = own->deferred = (struct gpu_set){ 0 };
	job_of(world, own)->ends = world->now + job_of(world, own)->ticks;
	world->packed += share_booked_bytes(&world->board, own, gpu_set_next(gpus, 0)) > 0;
	world->served++;
	check_holders(world);
	if (!world->racy)
		check_overtaking(world, posting);
	return true;
}

/* Returns whether it has published anything. */
static bool take_turn(struct world *world, struct posting *posting, const struct board *board)
{
	static const struct census nobody;
	static const struct tolerance defaults;
	static struct room rooms[GPU_MAX];
	struct scene scene = { world->machine, &nobody, board, &defaults };
	struct claim *own = &posting->claim, before = *own;
	const struct job *job = job_of(world, own);

	own->order = turns_find(board, own, posting->uid).order;

	struct standing standing = line_stand(board, own, eligible_of(job));
	struct quota quota = quota_of(board, own, posting->uid, world->max_gpus);
	struct gpu_set open = gpu_set_minus(line_own_business(&standing, eligible_of(job)),
					    gpu_set_or(standing.held, quota.barred));

	own->wants = line_wants(&job->demand, quota.barred);
	own->deferred = gpu_set_minus(eligible_of(job), own->wants);
	if (claim_is_share(own))
		open = share_pack(rooms, vacancy_assess_share(&scene, open, own, rooms).free,
				  own->count);

	struct gpu_list chosen = line_choose(&job->demand, open);
	bool news = (chosen.count && take(world, posting, gpu_list_to_set(&chosen))) ||
		    own->order != before.order || !gpu_set_equal(own->wants, before.wants);

	qsort(world->postings, world->board.count, sizeof(*world->postings), compare);
	return news;
}

static void arrive(struct world *world)
{
	struct job *job = &world->jobs[world->arrived++];
	struct posting *newcomer = &world->postings[world->board.count];
	unsigned int most = world->max_gpus ?: GPUS, kind = (unsigned int)draw(world, 10);
	unsigned int count = kind < 7 ? 1 : 1 + (unsigned int)draw(world, most);
	unsigned int span =
		world->uniform ? GPUS : count + (unsigned int)draw(world, GPUS - count + 1);
	unsigned int first = (unsigned int)draw(world, GPUS - span + 1);
	uint64_t bytes = kind % 3 == 1 ? (1 + draw(world, 60)) * GIB : 0;
	bool brief = draw(world, 3) == 0;
	/* The first user floods the line. */
	uid_t uid = draw(world, 2) ? 0 : (uid_t)draw(world, USERS);

	job->demand.count = count;
	job->demand.eligible =
		gpu_list_from_set(gpu_set_minus(gpu_set_first(first + span), gpu_set_first(first)));
	job->ticks = 1 + (int64_t)draw(world, brief ? SHORT_TICKS : LONG_TICKS);
	job->is_users_first = true;
	board_foreach(posting, &world->board)
		job->is_users_first &= posting->uid != uid || posting->claim.state != CLAIM_WAITING;

	*newcomer = (struct posting){
		.claim = { .order = world->arrived * SEC,
			   .count = count,
			   .wants = eligible_of(job),
			   .share_bytes = { bytes > 0, bytes },
			   .brief = brief,
			   .root.pid = (pid_t)world->arrived,
			   .since_wall_ns = world->now },
		.uid = uid,
	};
	text_format(newcomer->claim.id, "%u", world->arrived);
	world->board.count++;
	take_turn(world, newcomer, &world->board);
}

static void end_leases(struct world *world)
{
	size_t kept = 0;

	board_foreach(posting, &world->board)
		if (posting->claim.state != CLAIM_HELD ||
		    job_of(world, &posting->claim)->ends > world->now)
			world->postings[kept++] = *posting;
	world->board.count = kept;
}

static void settle(struct world *world)
{
	for (bool news = true; news;) {
		size_t start = draw(world, JOBS);

		news = false;
		for (size_t i = 0; i < world->board.count; i++) {
			struct posting *posting =
				&world->postings[(start + i) % world->board.count];
			bool late = world->racy && draw(world, 4) == 0;

			if (posting->claim.state == CLAIM_WAITING)
				news |= take_turn(world, posting,
						  late ? &world->old_board : &world->board);
		}
	}
}

/* Once it is first in line, it waits for the leases that there are, and for one short job. */
static void check_first_in_line(struct world *world)
{
	const struct posting *first = NULL;
	int64_t last_end = world->now;

	board_foreach(posting, &world->board) {
		if (posting->claim.state == CLAIM_HELD)
			last_end = later(last_end, job_of(world, &posting->claim)->ends);
		else if (!first)
			first = posting;
	}
	if (!first || gpu_set_count(first->claim.deferred))
		return;

	struct job *job = job_of(world, &first->claim);

	job->due = job->due ?: last_end + SHORT_TICKS;
	assert_true(world->now < job->due);
}

static void play(struct world *world)
{
	world->machine = machine_with(GPUS, 0);
	for (unsigned int gpu = 0; gpu < GPUS; gpu++) {
		struct gpu *device = &world->machine->gpus[gpu];

		device->sampled = device->processes_known = true;
		device->total_bytes = reading_of(CAPACITY_BYTES + GIB);
		device->reserved_bytes = GIB;
	}
	world->board.postings = world->postings;
	world->old_board.postings = world->old_postings;

	while (world->served < JOBS) {
		unsigned int arrived = world->arrived;
		size_t count = world->board.count;

		assert_in_range(++world->now, 1, 2 * JOBS * LONG_TICKS);
		end_leases(world);
		memcpy(world->old_postings, world->postings,
		       world->board.count * sizeof(*world->postings));
		world->old_board.count = world->board.count;
		while (world->arrived < JOBS && draw(world, 3) == 0)
			arrive(world);
		if (world->arrived != arrived || world->board.count != count ||
		    (world->racy && world->now % 8 == 0))
			settle(world);
		if (!world->racy)
			check_first_in_line(world);
	}
}

/* Returns the sum of the counts, which show that the cases of interest did arise. */
static struct world *play_all(unsigned int max_gpus, bool uniform, bool racy)
{
	static struct world world, total;

	memset(&total, 0, sizeof(total));
	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		memset(&world, 0, sizeof(world));
		world.seed = seed;
		world.max_gpus = max_gpus;
		world.uniform = uniform;
		world.racy = racy;
		play(&world);
		total.borrowed += world.borrowed;
		total.packed += world.packed;
		total.withdrawn += world.withdrawn;
	}
	return &total;
}

static void a_users_first_waiter_is_passed_once_at_most_by_each_other_user(void **state)
{
	const struct world *total = play_all(0, true, false);

	assert_true(total->borrowed && total->packed);
	assert_int_equal(total->withdrawn, 0);
}

static void backfill_delays_the_first_in_line_by_one_short_job_at_most(void **state)
{
	assert_true(play_all(0, false, false)->borrowed);
}

static void a_limit_for_each_user_holds_and_starves_nobody(void **state)
{
	assert_int_equal(play_all(2, false, false)->withdrawn, 0);
}

static void outdated_boards_cause_no_overlap_and_break_no_budget_or_limit(void **state)
{
	assert_true(play_all(0, false, true)->withdrawn);
	assert_true(play_all(3, false, true)->withdrawn);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_users_first_waiter_is_passed_once_at_most_by_each_other_user),
		cmocka_unit_test(backfill_delays_the_first_in_line_by_one_short_job_at_most),
		cmocka_unit_test(a_limit_for_each_user_holds_and_starves_nobody),
		cmocka_unit_test(outdated_boards_cause_no_overlap_and_break_no_budget_or_limit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
