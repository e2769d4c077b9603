/* A limit is an error with figures, and never a signal. */
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/time.h>

#include "trial.h"

/* They take two pages each. */
#define MANY (3 * SHM_BYTES / 8 / (size_t)getpagesize())

static void expect_refusal(size_t size, int code, const char *words)
{
	struct gpudibs_shm *shm = NULL;
	int before = count_segments();

	expect(gpudibs_shm_create(size, 0, &shm), code);
	expect_words(gpudibs_last_error(), words);
	expect(count_segments(), before);
}

static void lower(int resource, rlim_t value)
{
	expect(setrlimit((unsigned int)resource, &(struct rlimit){ value, value }), 0);
}

static void a_full_shm_is_an_error_with_figures(void)
{
	struct gpudibs_shm *shm = create_segment(12 * MIB - (size_t)getpagesize());

	expect_refusal(5 * MIB, -ENOSPC, "no room for 5 MiB");
	expect_words(gpudibs_last_error(), "4 MiB free of 16 MiB");
	expect_words(gpudibs_last_error(), "--shm-size");

	/* What was reserved can be written, however full the rest gets. */
	scoped_fd int fd = shm_open("filler", O_RDWR | O_CREAT, 0600);

	expect(posix_fallocate(fd, 0, 4 * MIB), 0);
	memset(gpudibs_shm_get_data(shm), 1, gpudibs_shm_get_size(shm));
	expect_refusal(1, -ENOSPC, "free of 16 MiB");
	gpudibs_shm_close(shm);
}

static void a_limit_on_file_size_sends_no_signal(void)
{
	lower(RLIMIT_FSIZE, MIB);
	expect_refusal(MIB, -EFBIG, "ulimit -f");
	gpudibs_shm_close(create_segment(MIB / 2));
}

static void an_absurd_size_is_refused_with_no_limit_too(void)
{
	expect(mount("tmpfs", "/dev/shm", "tmpfs", 0, "size=0"), 0);
	lower(RLIMIT_FSIZE, SHM_BYTES);
	expect_refusal(SIZE_MAX, -ENOMEM, "no process can map");
	gpudibs_shm_close(create_segment(MIB));
}

static void a_shm_that_takes_no_file_is_named(void)
{
	expect(mount("tmpfs", "/dev/shm", "tmpfs", 0, "nr_inodes=1"), 0);
	expect_refusal(1, -ENOSPC, "nr_inodes");
	expect(mount("tmpfs", "/dev/shm", "tmpfs", MS_RDONLY, ""), 0);
	expect_refusal(1, -EROFS, "cannot make a file in /dev/shm");
}

static void tick(int signal)
{
	stage->calls += signal == SIGALRM;
}

static void a_fast_timer_does_not_stop_it(void)
{
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = tick }, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 500 }, { 0, 500 } }, NULL);
	while (stage->calls < 10)
		gpudibs_shm_close(create_segment(SHM_BYTES - MIB));
	setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
}

static void create_many(void)
{
	lower(RLIMIT_NOFILE, 16);
	for (size_t i = 0; i < MANY; i++)
		create_segment(1);
	linger();
}

static void thousands_need_no_descriptors(void)
{
	pid_t owner = start_ready(create_many);
	int count = count_segments();

	expect(count, MANY);
	expect(gpudibs_shm_reclaim(), 0);
	kill_and_reap(owner);
	expect(gpudibs_shm_reclaim(), count);
}

static void close_with_no_descriptor_free(void)
{
	struct gpudibs_shm *shm = create_segment(1), *other = NULL;

	lower(RLIMIT_NOFILE, 0);
	expect(gpudibs_shm_create(1, 0, &other), -EMFILE);
	expect_words(gpudibs_last_error(), "ulimit -n");
	gpudibs_shm_close(shm);
}

static void closing_needs_no_descriptor(void)
{
	expect(reap(start(close_with_no_descriptor_free)), 0);
	expect(count_segments(), 0);
}

const struct trial limit_trials[] = {
	TRIAL(a_full_shm_is_an_error_with_figures),
	TRIAL(a_limit_on_file_size_sends_no_signal),
	TRIAL(an_absurd_size_is_refused_with_no_limit_too),
	TRIAL(a_shm_that_takes_no_file_is_named),
	TRIAL(a_fast_timer_does_not_stop_it),
	TRIAL(thousands_need_no_descriptors),
	TRIAL(closing_needs_no_descriptor),
	{ 0 },
};
