#include <pthread.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "proc/connector.h"
#include "proc/scout.h"
#include "unit.h"

/* While this lasts, there is further news before each read. */
static int reads_to_outrun;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
ssize_t __real_recvfrom(int fd, void *buffer, size_t size, int flags, void *from, socklen_t *room);
ssize_t __wrap_recvfrom(int fd, void *buffer, size_t size, int flags, void *from, socklen_t *room);

ssize_t __wrap_recvfrom(int fd, void *buffer, size_t size, int flags, void *from, socklen_t *room)
{
	if (reads_to_outrun) {
		reads_to_outrun--;
		prctl(PR_SET_NAME, "test_scout");
	}
	return __real_recvfrom(fd, buffer, size, flags, from, room);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static bool is_no_helper(struct process_ref ref, const void *data)
{
	return false;
}

/* That of a tree in which nothing has happened for a minute. We are its neighbour. */
static void open_drowsy(struct scout *scout)
{
	*scout = (struct scout){ .root = getpid(), .is_helper = is_no_helper };
	scout_open(scout, INT32_MAX, -1);
	scout->roster.last_birth_ns = clock_now_ns() - 60 * SEC;
	scout->look_ns = NEVER;
	if (scout_source(scout) != EXITS_FROM_CONNECTOR) {
		scout_close(scout);
		skip();
	}
}

/* Each change of name is a notice, and costs far less than a fork. */
static void hear_storm(struct scout *scout, int notices)
{
	while (notices--)
		prctl(PR_SET_NAME, "test_scout");
	scout_advance(scout, (struct pollfd[SCOUT_FDS]){ [1].revents = POLLIN });
}

static void *hear_storm_of_noise(void *scout)
{
	hear_storm(scout, 1000);
	return NULL;
}

/* The name of any thread but the first is noise. */
static void hear_in_a_thread(struct scout *scout)
{
	pthread_t thread;

	assert_int_equal(pthread_create(&thread, NULL, hear_storm_of_noise, scout), 0);
	assert_int_equal(pthread_join(thread, NULL), 0);
}

static void a_neighbours_storm_is_heard_before_the_buffer_overflows(void **state)
{
	struct scout scout;

	open_drowsy(&scout);
	hear_storm(&scout, 1000);
	assert_in_range(scout.deaf_until_ns, 1, clock_after(10 * MSEC));
	scout_close(&scout);
}

static void a_storm_of_threads_is_heard_in_batches_too(void **state)
{
	struct scout scout;

	open_drowsy(&scout);
	hear_in_a_thread(&scout);
	assert_in_range(scout.deaf_until_ns, 1, clock_after(10 * MSEC));
	scout_close(&scout);
}

static void the_trees_own_threads_keep_it_alert(void **state)
{
	struct scout scout;

	open_drowsy(&scout);
	assert_non_null(roster_add(&scout.roster, getpid(), 1));
	hear_in_a_thread(&scout);
	assert_in_range(scout.deaf_until_ns, 1, clock_after(MSEC));
	scout_close(&scout);
}

static void a_scout_that_the_machine_outruns_stops_reading(void **state)
{
	struct scout scout;

	open_drowsy(&scout);
	reads_to_outrun = 2 * CONNECTOR_BACKLOG_MAX;
	hear_in_a_thread(&scout);

	int spared = reads_to_outrun;

	reads_to_outrun = 0;
	assert_in_range(spared, CONNECTOR_BACKLOG_MAX, 2 * CONNECTOR_BACKLOG_MAX - 1);
	scout_close(&scout);
}

static void lost_news_brings_the_next_look_forward(void **state)
{
	struct scout scout;

	open_drowsy(&scout);
	assert_int_equal(setsockopt(scout.feed_fd, SOL_SOCKET, SO_RCVBUF, &(int){ 1 }, sizeof(int)),
			 0);
	hear_storm(&scout, 100);
	assert_in_range(scout.look_ns, 1, clock_after(50 * MSEC));
	scout_close(&scout);
}

static void a_full_roster_keeps_its_own_and_says_that_it_was(void **state)
{
	struct roster roster = { 0 };

	roster_open(&roster);
	for (pid_t pid = 1; pid <= ROSTER_MAX; pid++)
		assert_non_null(roster_add(&roster, pid, 1));
	assert_non_null(roster_add(&roster, 1, 2));
	assert_false(roster.overflowed);
	assert_null(roster_add(&roster, ROSTER_MAX + 1, 2));
	assert_true(roster.overflowed);
	roster_close(&roster);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_neighbours_storm_is_heard_before_the_buffer_overflows),
		cmocka_unit_test(a_storm_of_threads_is_heard_in_batches_too),
		cmocka_unit_test(the_trees_own_threads_keep_it_alert),
		cmocka_unit_test(a_scout_that_the_machine_outruns_stops_reading),
		cmocka_unit_test(lost_news_brings_the_next_look_forward),
		cmocka_unit_test(a_full_roster_keeps_its_own_and_says_that_it_was),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
