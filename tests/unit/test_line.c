#include "lock/line.h"
#include "lock/turns.h"
#include "unit.h"

/* Claims are posted in the order of the queue, and ours comes at 50. */
static const struct claim own = { "own", CLAIM_WAITING, .order = 50 };

#define BOARD(...)                                           \
	(&(struct board){ (struct posting[]){ __VA_ARGS__ }, \
			  sizeof((struct posting[]){ __VA_ARGS__ }) / sizeof(struct posting) })

static struct posting waiter(int order, unsigned int count, const char *wants)
{
	struct posting posting = {
		.claim = { .state = CLAIM_WAITING, .order = order, .count = count },
		.local = true,
	};

	text_format(posting.claim.id, "%d", order);
	posting.claim.wants = set_of(wants);
	return posting;
}

static struct posting holder(int order, const char *gpus)
{
	struct posting posting = waiter(order, 0, "");

	posting.claim.state = CLAIM_HELD;
	posting.claim.gpus = set_of(gpus);
	return posting;
}

static struct posting inside(const char *parent, struct posting posting)
{
	text_set(posting.claim.parent, parent);
	return posting;
}

static struct standing stand(const struct board *board)
{
	return line_stand(board, &own, set_of("0,1,2,3"));
}

static void with_nobody_ahead_we_are_first(void **state)
{
	struct standing standing =
		stand(BOARD(holder(1, "0,2"), (struct posting){ own }, waiter(60, 4, "0,1,2,3")));

	assert_int_equal(standing.place, 1);
	assert_string_equal(set_text(standing.held).text, "0,2");
	assert_string_equal(set_text(standing.promised).text, "");
	assert_false(standing.moving);
	assert_int_equal(stand(&(struct board){ 0 }).place, 1);
}

static void our_place_counts_earlier_waiters_for_the_same_gpus(void **state)
{
	struct standing standing =
		stand(BOARD(waiter(1, 1, "0"), waiter(2, 1, "6,7"), waiter(3, 2, "3,4")));

	assert_int_equal(standing.place, 3);
	assert_string_equal(set_text(standing.promised).text, "0,3,4,6,7");
	assert_string_equal(set_text(line_own_business(&standing, set_of("0,1,2,3"))).text, "1,2");
}

static void free_gpus_are_kept_for_an_earlier_large_request(void **state)
{
	struct standing standing = stand(BOARD(holder(1, "3"), waiter(2, 4, "0,1,2,3")));

	assert_string_equal(set_text(standing.promised).text, "0,1,2,3");
	assert_false(standing.moving);
}

static void the_line_moves_when_an_earlier_waiter_can_be_served(void **state)
{
	assert_true(stand(BOARD(holder(1, "3"), waiter(2, 3, "0,1,2,3"))).moving);
	assert_false(stand(BOARD(holder(1, "3"), waiter(2, 2, "2,3"), waiter(3, 1, "2"))).moving);
}

static void far_down_the_line_it_is_settled_even_while_the_head_moves(void **state)
{
	struct posting postings[30];

	for (int i = 0; i < 30; i++)
		postings[i] = waiter(i, 1, "0,1,2,3");
	assert_true(stand(&(struct board){ postings, 10 }).moving);
	assert_false(stand(&(struct board){ postings, 30 }).moving);
}

static struct posting of_user(uid_t uid, struct posting posting)
{
	posting.uid = uid;
	return posting;
}

static void we_move_up_to_our_turn_but_pass_nobodys_first(void **state)
{
	struct posting first = of_user(1, waiter(10, 1, "0")),
		       second = of_user(1, waiter(20, 1, "0"));
	struct claim ours = waiter(50, 1, "0").claim;
	const struct board *late = BOARD(first, second, of_user(2, waiter(30, 1, "0")));

	assert_int_equal(turns_find(BOARD(first, second), &ours, 3).order, 15);
	assert_null(turns_find(BOARD(first, second), &ours, 3).laggard);
	assert_int_equal(turns_find(BOARD(first, second), &ours, 1).order, 50);
	assert_int_equal(turns_find(late, &ours, 3).order, 50);
	assert_ptr_equal(turns_find(late, &ours, 3).laggard, &late->postings[2]);
}

static void a_stale_waiter_is_passed_over(void **state)
{
	struct posting stopped = waiter(1, 1, "0,1");

	stopped.stale = true;
	assert_int_equal(stand(BOARD(stopped)).place, 1);
	assert_string_equal(set_text(stand(BOARD(stopped)).promised).text, "");
	assert_null(line_blocker(BOARD(stopped), &own, 0));
}

static void a_waiter_that_knows_no_gpus_yet_may_want_any(void **state)
{
	struct posting blind = waiter(1, 0, "");

	blind.claim.undecided = true;

	struct standing standing = stand(BOARD(blind));

	assert_true(standing.blind_ahead);
	assert_int_equal(standing.place, 2);
	assert_true(gpu_set_within(set_of("0,1,2,3"), standing.promised));
}

static void unleased_use_is_believed_only_from_one_who_sees_as_we_do(void **state)
{
	struct posting alike = waiter(2, 4, "");

	alike.claim.busy = set_of("0,1");

	struct posting elsewhere = alike, stricter = alike;

	elsewhere.local = false;
	text_set(stricter.claim.tolerates, "none");
	assert_string_equal(set_text(stand(BOARD(alike)).busy).text, "0,1");
	assert_string_equal(set_text(stand(BOARD(alike)).promised).text, "");
	assert_string_equal(set_text(stand(BOARD(holder(1, "1"), alike)).busy).text, "0");
	assert_string_equal(set_text(stand(BOARD(elsewhere)).busy).text, "");
	assert_string_equal(set_text(stand(BOARD(stricter)).busy).text, "");
}

static void inside_a_lease_only_siblings_are_in_the_way(void **state)
{
	const struct board *board =
		BOARD(holder(1, "0,1,2"), waiter(2, 4, "0,1,2,3"), inside("1", holder(3, "2")),
		      inside("1", waiter(4, 1, "1")));
	struct posting inner = inside("1", waiter(50, 1, ""));
	struct standing standing = line_stand(board, &inner.claim, set_of("0,1,2"));

	assert_int_equal(standing.place, 2);
	assert_string_equal(set_text(standing.held).text, "2");
	assert_string_equal(set_text(standing.promised).text, "1");
	assert_string_equal(set_text(stand(board).held).text, "0,1,2");
	assert_int_equal(stand(board).place, 2);
}

static void an_inner_lease_that_outlives_its_parent_keeps_outsiders_away(void **state)
{
	assert_string_equal(set_text(stand(BOARD(inside("gone", holder(3, "2")))).held).text, "2");
}

static void we_wait_on_the_nearest_earlier_waiter_or_else_the_holder(void **state)
{
	const struct board *board = BOARD(holder(1, "0,1,2"), waiter(2, 1, "0,1"),
					  waiter(3, 1, "0"), waiter(60, 1, "0,3"));

	assert_ptr_equal(line_blocker(board, &own, 0), &board->postings[2]);
	assert_ptr_equal(line_blocker(board, &own, 1), &board->postings[1]);
	assert_ptr_equal(line_blocker(board, &own, 2), &board->postings[0]);
	assert_null(line_blocker(board, &own, 3));
}

static void a_request_that_cannot_be_met_wants_nothing(void **state)
{
	const struct demand demand = { .count = 3, .eligible = list_of("0,1,2,3") };

	assert_string_equal(set_text(line_wants(&demand, set_of("1,7"))).text, "0,2,3");
	assert_string_equal(set_text(line_wants(&demand, set_of("1,2"))).text, "");
}

static void the_highest_are_chosen_all_or_none_in_the_order_of_export(void **state)
{
	static const struct {
		unsigned int count;
		const char *eligible, *available, *chosen;
	} rows[] = {
		{ 1, "0,1,2,3", "0,1,2,3", "3" },
		{ 2, "0,1,2,3", "0,1,3", "1,3" },
		{ 2, "0,1,2", "0,1,2,3,4", "1,2" },
		{ 3, "2,0,1", "0,1,2,3", "2,0,1" },
		{ 2, "3,0,1", "0,1,3", "3,1" },
		{ 3, "0,1,2,3", "0,3,4", "" },
		{ 1, "0", "", "" },
	};

	row_foreach(row, rows) {
		const struct demand demand = { row->count, list_of(row->eligible) };

		check_text(row->eligible,
			   list_text(line_choose(&demand, set_of(row->available))).text,
			   row->chosen);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(with_nobody_ahead_we_are_first),
		cmocka_unit_test(our_place_counts_earlier_waiters_for_the_same_gpus),
		cmocka_unit_test(free_gpus_are_kept_for_an_earlier_large_request),
		cmocka_unit_test(the_line_moves_when_an_earlier_waiter_can_be_served),
		cmocka_unit_test(far_down_the_line_it_is_settled_even_while_the_head_moves),
		cmocka_unit_test(we_move_up_to_our_turn_but_pass_nobodys_first),
		cmocka_unit_test(a_stale_waiter_is_passed_over),
		cmocka_unit_test(a_waiter_that_knows_no_gpus_yet_may_want_any),
		cmocka_unit_test(unleased_use_is_believed_only_from_one_who_sees_as_we_do),
		cmocka_unit_test(inside_a_lease_only_siblings_are_in_the_way),
		cmocka_unit_test(an_inner_lease_that_outlives_its_parent_keeps_outsiders_away),
		cmocka_unit_test(we_wait_on_the_nearest_earlier_waiter_or_else_the_holder),
		cmocka_unit_test(a_request_that_cannot_be_met_wants_nothing),
		cmocka_unit_test(the_highest_are_chosen_all_or_none_in_the_order_of_export),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
