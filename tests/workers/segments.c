/* Making, opening and passing on a segment while everybody lives. */
#include <sys/stat.h>

#include "trial.h"

#define THREADS 4

static struct gpudibs_shm *inherited;

static char *data_of(struct gpudibs_shm *shm)
{
	return gpudibs_shm_get_data(shm);
}

static void write_last_byte(void)
{
	struct gpudibs_shm *shm = open_segment(0);

	data_of(shm)[gpudibs_shm_get_size(shm) - 1] = 7;
	gpudibs_shm_close(shm);
}

static void it_is_zeroed_reserved_and_shared(void)
{
	const size_t sizes[] = { 1, 4095, 4096, 4097, 3 * MIB };

	umask(0777);
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		struct gpudibs_shm *shm = create_segment(sizes[i]);
		scoped_fd int fd = shm_open(stage->name, O_RDONLY, 0);
		struct stat status;
		char byte = 0;

		expect(fstat(fd, &status), 0);
		expect(status.st_mode & 0777, 0600);
		expect(status.st_blocks * 512 >= status.st_size, true);
		expect(gpudibs_shm_get_size(shm), sizes[i]);
		expect(*data_of(shm), 0);
		expect(memcmp(data_of(shm), data_of(shm) + 1, sizes[i] - 1), 0);
		expect(reap(start(write_last_byte)), 0);
		expect(data_of(shm)[sizes[i] - 1], 7);
		expect(pread(fd, &byte, 1, (off_t)sizes[i] - 1), 1);
		expect(byte, 7);
		gpudibs_shm_close(shm);
		expect(count_segments(), 0);
	}
}

static void the_name_goes_with_the_owner_and_the_memory_stays(void)
{
	struct gpudibs_shm *owner = create_segment(100), *other = open_segment(0), *late = NULL;

	gpudibs_shm_close(open_segment(0));
	expect(exists(stage->name), true);
	*data_of(owner) = 5;
	gpudibs_shm_close(owner);
	expect(gpudibs_shm_open(stage->name, 0, &late), -ENOENT);
	expect(*data_of(other), 5);
	gpudibs_shm_close(other);
}

static void use_the_parents(void)
{
	*data_of(inherited) = 9;
	expect(gpudibs_shm_hand_over(inherited, getpid()), -EPERM);
	gpudibs_shm_close(create_segment(100));
	gpudibs_shm_close(inherited);
}

static void a_child_of_fork_does_not_own_it(void)
{
	inherited = create_segment(100);
	expect(reap(start(use_the_parents)), 0);
	expect(gpudibs_shm_reclaim(), 0);
	expect(count_segments(), 1);
	expect(*data_of(inherited), 9);
	gpudibs_shm_close(inherited);
	expect(count_segments(), 0);
}

static void hand_to_the_parent(void)
{
	struct gpudibs_shm *shm = create_segment(100);

	*data_of(shm) = 3;
	expect(gpudibs_shm_hand_over(shm, getppid()), 0);
	expect(gpudibs_shm_hand_over(shm, getpid()), -EPERM);
	gpudibs_shm_close(shm);
}

static void look_and_leave(void)
{
	gpudibs_shm_close(open_segment(0));
}

static void the_heir_owns_it_after_the_senders_end(void)
{
	expect(reap(start(hand_to_the_parent)), 0);
	expect(reap(start(look_and_leave)), 0);
	expect(gpudibs_shm_reclaim(), 0);

	struct gpudibs_shm *shm = open_segment(0);

	expect(*data_of(shm), 3);
	expect(gpudibs_shm_reclaim(), 0);
	gpudibs_shm_close(shm);
	expect(count_segments(), 0);
}

static void hand_back(void)
{
	await(stage->go);
	expect(gpudibs_shm_hand_over(inherited, getppid()), 0);
}

static void it_goes_back_and_forth_between_open_handles(void)
{
	inherited = create_segment(100);
	for (int round = 0; round < 20; round++) {
		stage->go = 0;

		pid_t pid = start(hand_back);

		expect(gpudibs_shm_hand_over(inherited, pid), 0);
		stage->go = 1;
		expect(reap(pid), 0);
		expect(gpudibs_shm_reclaim(), 0);
	}
	gpudibs_shm_close(inherited);
	expect(count_segments(), 0);
}

static void adopt_and_linger(void)
{
	open_segment(GPUDIBS_SHM_ADOPT);
	linger();
}

static void an_adopter_deposes_the_owner(void)
{
	struct gpudibs_shm *shm = create_segment(100);
	pid_t pid = start_ready(adopt_and_linger);

	expect(gpudibs_shm_hand_over(shm, getpid()), -EPERM);
	gpudibs_shm_close(shm);
	expect(gpudibs_shm_reclaim(), 0);
	expect(exists(stage->name), true);
	kill_and_reap(pid);
	expect(gpudibs_shm_reclaim(), 1);
}

static void a_dead_process_cannot_be_the_heir(void)
{
	struct gpudibs_shm *shm = create_segment(100);
	pid_t pid = start_worker();

	end_with(pid, 0);
	await_zombie(pid);
	expect(gpudibs_shm_hand_over(shm, pid), -ESRCH);
	reap(pid);
	expect(gpudibs_shm_hand_over(shm, pid), -ESRCH);
	gpudibs_shm_close(shm);
	expect(count_segments(), 0);
}

static void *pass_around(void *common)
{
	for (int i = 0; i < 100; i++) {
		struct gpudibs_shm *made = NULL, *received = NULL;
		int r = gpudibs_shm_hand_over(common, getpid());

		expect(r == 0 || r == -EPERM, true);
		expect(gpudibs_shm_create(100, 0, &made), 0);
		expect(gpudibs_worker_register_segment(gpudibs_shm_get_name(made)), 0);
		expect(gpudibs_shm_hand_over(made, getpid()), 0);
		expect(gpudibs_shm_reclaim() >= 0, true);
		expect(gpudibs_shm_open(gpudibs_shm_get_name(made), 0, &received), 0);
		expect(gpudibs_worker_unregister_segment(gpudibs_shm_get_name(made)), 0);
		gpudibs_shm_close(made);
		expect(exists(gpudibs_shm_get_name(received)), true);
		gpudibs_shm_close(received);
	}
	return NULL;
}

static void threads_lose_and_leak_none(void)
{
	struct gpudibs_shm *common = create_segment(100);
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++)
		threads[i] = start_thread(pass_around, common);
	for (int i = 0; i < THREADS; i++)
		finish_thread(threads[i]);
	expect(count_segments(), 1);
	gpudibs_shm_close(common);
	expect(count_segments(), 0);
}

static void create_and_leave(void)
{
	create_segment(100);
}

/* Leaves a dead owner's segment, with @byte written so far from the end of its file. */
static void spoil(off_t from_end, char byte)
{
	expect(reap(start(create_and_leave)), 0);

	scoped_fd int fd = shm_open(stage->name, O_RDWR, 0);

	expect(pwrite(fd, &byte, 1, lseek(fd, 0, SEEK_END) - from_end), 1);
}

static void a_garbled_or_foreign_file_is_refused_and_left(void)
{
	const struct {
		off_t from_end;
		int code;
	} spoilt[] = {
		{ 1, -EPROTONOSUPPORT }, { 8, -EBADMSG },   { 273, -EBADMSG },
		{ 265, -EBADMSG },	 { 270, -EBADMSG }, { -3, -EBADMSG },
	};
	struct gpudibs_shm *shm = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(spoilt); i++) {
		spoil(spoilt[i].from_end, 0x7f);
		expect(gpudibs_shm_open(stage->name, GPUDIBS_SHM_ADOPT, &shm), spoilt[i].code);
	}
	map_sparse("plain", 100);
	map_sparse("gpudibs-shm-notes", 100);
	expect(mkfifo("/dev/shm/gpudibs-shm-0000000000000000", 0600), 0);
	expect(gpudibs_shm_open("plain", 0, &shm), -EBADMSG);
	expect(gpudibs_shm_open("gpudibs-shm-0000000000000000", 0, &shm), -EBADMSG);
	expect(gpudibs_shm_reclaim(), 0);
	expect(count_segments(), ARRAY_SIZE(spoilt) + 3);
}

static void bad_input_makes_nothing(void)
{
	const char *names[] = { NULL, "", "/", "a/b", "../shm/a", "." };
	struct gpudibs_shm *shm = NULL;
	char name[5000] = "";

	expect(gpudibs_shm_create(0, 0, &shm), -EINVAL);
	expect(gpudibs_shm_create(1, 1, &shm), -EINVAL);
	expect(gpudibs_shm_create(1, 0, NULL), -EINVAL);
	expect(gpudibs_shm_create(SIZE_MAX, 0, &shm), -ENOSPC);
	expect(gpudibs_shm_create(SIZE_MAX - 4096, 0, &shm), -ENOSPC);
	expect(gpudibs_shm_create(PTRDIFF_MAX, 0, &shm), -ENOSPC);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		expect(gpudibs_shm_open(names[i], 0, &shm), -EINVAL);
	expect(gpudibs_shm_open(memset(name, 'a', sizeof(name) - 1), 0, &shm), -ENAMETOOLONG);
	expect(gpudibs_shm_open("absent", 0, &shm), -ENOENT);
	expect(gpudibs_shm_hand_over(NULL, getpid()), -EINVAL);
	expect(gpudibs_shm_get_name(NULL) || gpudibs_shm_get_data(NULL), false);
	expect(gpudibs_shm_get_size(NULL), 0);
	gpudibs_shm_close(NULL);
	expect(shm, NULL);
	expect(count_segments(), 0);

	struct gpudibs_shm *good = create_segment(1);

	expect(gpudibs_shm_open(stage->name, 2, &shm), -EINVAL);
	expect(gpudibs_shm_open(stage->name, 0, NULL), -EINVAL);
	expect(gpudibs_shm_hand_over(good, 0), -EINVAL);
	expect(gpudibs_shm_hand_over(good, -1), -EINVAL);
	text_format(name, "/%s", stage->name);
	expect(gpudibs_shm_open(name, 0, &shm), 0);
	gpudibs_shm_close(shm);
	gpudibs_shm_close(good);
}

const struct trial segment_trials[] = {
	TRIAL(it_is_zeroed_reserved_and_shared),
	TRIAL(the_name_goes_with_the_owner_and_the_memory_stays),
	TRIAL(a_child_of_fork_does_not_own_it),
	TRIAL(the_heir_owns_it_after_the_senders_end),
	TRIAL(it_goes_back_and_forth_between_open_handles),
	TRIAL(an_adopter_deposes_the_owner),
	TRIAL(a_dead_process_cannot_be_the_heir),
	TRIAL(threads_lose_and_leak_none),
	TRIAL(a_garbled_or_foreign_file_is_refused_and_left),
	TRIAL(bad_input_makes_nothing),
	{ 0 },
};
