/* What a mutex may find in its file, or in its place. */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "trial.h"

struct image {
	unsigned char *bytes;
	size_t size;
};

static struct image map_file(int sharing)
{
	scoped_fd int fd = open(mutex_path(), O_RDWR | O_CLOEXEC);
	size_t size = (size_t)lseek(fd, 0, SEEK_END);

	return (struct image){ mmap(NULL, size, PROT_READ | PROT_WRITE, sharing, fd, 0), size };
}

/* A new file, of @size bytes, that starts with @length of @bytes. */
static void plant(const void *bytes, size_t length, size_t size)
{
	unlink(mutex_path());

	scoped_fd int fd = open(mutex_path(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	expect(write(fd, bytes, length), length);
	expect(ftruncate(fd, (off_t)size), 0);
}

/* The header and the first few tokens. */
static size_t busy_bytes(void)
{
	return sizeof(struct mutex_shared) + 8 * (size_t)getpagesize();
}

static void a_file_from_before_a_power_cut_tells_of_a_death(void)
{
	struct gpudibs_mutex *mutex = open_mutex();

	pass_through(mutex);

	pid_t holder = start_holder(mutex), waiter = start_waiter(mutex);
	struct image image = map_file(MAP_SHARED);

	/* A copy has all that the disk would, and none of the kernel's locks. */
	plant(image.bytes, busy_bytes(), image.size);
	kill_process(waiter);
	kill_process(holder);
	expect(gpudibs_mutex_lock(open_mutex(), -1), GPUDIBS_OWNER_DIED);
}

static void what_a_dead_creator_left_is_completed(void)
{
	struct gpudibs_mutex *mutex = open_mutex();
	size_t size = map_file(MAP_PRIVATE).size;

	gpudibs_mutex_close(mutex);
	for (int sized = 0; sized < 2; sized++) {
		plant("", 0, sized ? size : 0);
		mutex = open_mutex();
		expect(gpudibs_mutex_lock(mutex, 0), 0);
		expect(gpudibs_mutex_unlock(mutex), 0);
		gpudibs_mutex_close(mutex);
		expect(access(mutex_path(), F_OK), -1);
	}
}

static void expect_refusal(int code)
{
	struct gpudibs_mutex *mutex;

	expect(gpudibs_mutex_open("m", stage->flags, &mutex), code);
	expect(remove(mutex_path()), 0);
}

static void foreign_files_are_refused_and_left(void)
{
	struct gpudibs_mutex *mutex = open_mutex();
	size_t size = map_file(MAP_PRIVATE).size;

	gpudibs_mutex_close(mutex);
	plant("garbage!", 8, size);
	expect_refusal(-EBADMSG);
	plant("x", 1, 1);
	expect_refusal(-EBADMSG);
	plant(MUTEX_MAGIC "\1", 8, size / 2);
	expect_refusal(-EBADMSG);
	plant(MUTEX_MAGIC "\2", 8, 4096);
	expect_refusal(-EPROTONOSUPPORT);
	plant("", 0, 0);
	chmod(mutex_path(), 0666);
	expect_refusal(-EACCES);
	plant("", 0, 0);
	chmod(mutex_path(), 0660);
	expect_refusal(-EACCES);
	mkfifo(mutex_path(), 0600);
	expect_refusal(-EBADMSG);
	mkdir(mutex_path(), 0700);
	expect_refusal(-EISDIR);
	expect(symlink("elsewhere", mutex_path()), 0);
	expect_refusal(-ELOOP);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 4096, 4096 });
	expect_refusal(-EFBIG);
}

static void *open_without_standard_streams(void *unused)
{
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		close(fd);
	open_mutex();
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		expect(fcntl(fd, F_GETFD), -1);
	return unused;
}

static void it_never_stands_in_for_a_closed_stream(void)
{
	finish_process(start_process(open_without_standard_streams, NULL));
}

/* All but the stamp. */
static void scribble(struct image image, unsigned short seed[3], int round)
{
	for (size_t i = sizeof(uint64_t); i < busy_bytes(); i++)
		image.bytes[i] = round ? (unsigned char)nrand48(seed) : 0xff;
}

static void no_contents_crash_or_wedge_it(void)
{
	pthread_mutexattr_t attributes;
	pthread_mutex_t neighbour;
	unsigned short seed[3] = { 0 };

	/* It shares glibc's robust list with our tokens. */
	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init(&neighbour, &attributes);

	for (int round = 0; round < 10; round++) {
		struct gpudibs_mutex *mutex = open_mutex();
		struct image image = map_file(MAP_SHARED);

		scribble(image, seed, round);
		expect(gpudibs_mutex_lock(mutex, 0), GPUDIBS_OWNER_DIED);
		scribble(image, seed, round);
		expect(pthread_mutex_lock(&neighbour), 0);
		expect(gpudibs_mutex_unlock(mutex), 0);
		pass_through(mutex);
		scribble(image, seed, round);
		gpudibs_mutex_close(mutex);
		expect(pthread_mutex_unlock(&neighbour), 0);
	}
}

const struct trial file_trials[] = {
	TRIAL(a_file_from_before_a_power_cut_tells_of_a_death),
	TRIAL(what_a_dead_creator_left_is_completed),
	TRIAL(foreign_files_are_refused_and_left),
	TRIAL(it_never_stands_in_for_a_closed_stream),
	TRIAL(no_contents_crash_or_wedge_it),
	{ 0 },
};
