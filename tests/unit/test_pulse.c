#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

#include "lock/pulse.h"
#include "unit.h"

#define NAME "claim.pipe"
#define RENEWALS 5000

struct place {
	char path[32];
	int fd;
};

static int make_place(void **state)
{
	static struct place place;

	place = (struct place){ .path = "/tmp/gpudibs-pulse-XXXXXX" };
	place.fd = mkdtemp(place.path) ? open(place.path, O_DIRECTORY | O_CLOEXEC) : -1;
	*state = &place;
	return place.fd < 0;
}

static int remove_place(void **state)
{
	struct place *place = *state;

	unlinkat(place->fd, NAME, 0);
	close(place->fd);
	return rmdir(place->path);
}

static int feel(const struct place *place)
{
	struct stat pipe;
	scoped_fd int fd = pulse_feel(place->fd, NAME, &pipe);

	return fd < 0 ? fd : 0;
}

static void death_is_told_from_leaving(void **state)
{
	const struct place *place = *state;
	int fd = pulse_start(place->fd, NAME);

	assert_int_equal(feel(place), 0);
	close(fd);
	assert_int_equal(feel(place), -EOWNERDEAD);
	unlinkat(place->fd, NAME, 0);
	assert_int_equal(feel(place), -ENOENT);
}

static void keep_renewing(const struct place *place, int fd)
{
	for (int i = 0; i < RENEWALS; i++) {
		int next = pulse_start(place->fd, NAME);

		pulse_stop(&fd);
		fd = next;
	}
	raise(SIGSTOP);
	_exit(0);
}

static void an_owner_with_news_never_seems_to_have_left(void **state)
{
	const struct place *place = *state;
	int fd = pulse_start(place->fd, NAME), misses = 0;
	pid_t owner = fork();

	if (owner == 0)
		keep_renewing(place, fd);
	assert_true(owner > 0);
	close(fd);
	while (waitpid(owner, NULL, WNOHANG | WUNTRACED) == 0)
		misses += feel(place) < 0;
	kill(owner, SIGKILL);
	waitpid(owner, NULL, 0);
	assert_int_equal(misses, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(death_is_told_from_leaving),
		cmocka_unit_test(an_owner_with_news_never_seems_to_have_left),
	};

	return cmocka_run_group_tests(tests, make_place, remove_place);
}
