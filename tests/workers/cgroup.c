/* For tests/kernel, which runs these in a cgroup of 48 MiB with no swap. */
#include <sys/mount.h>

#include "trial.h"

static void more_than_the_limit_is_an_error(void)
{
	const size_t sizes[] = { 100 * MIB, 10 * MIB, MIB / 16 };
	struct gpudibs_shm *shm = NULL;
	size_t total = 0;
	int r;

	expect(mount("tmpfs", "/dev/shm", "tmpfs", 0, "size=200m"), 0);
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		for (; (r = gpudibs_shm_create(sizes[i], 0, &shm)) == 0; total += sizes[i])
			memset(gpudibs_shm_get_data(shm), 1, sizes[i]);
		expect(r, -ENOMEM);
		expect_words(gpudibs_last_error(), "free of its limit of 48 MiB");
	}
	expect(total > 32 * MIB, true);
}

static void hog(void)
{
	scoped_fd int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);

	expect(write(fd, "1000", 4), 4);
	memset(mmap(NULL, 100 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1,
	       100 * MIB);
}

static void an_oom_kill_is_named(void)
{
	struct gpudibs_workers *workers = watch(NULL, 0);
	pid_t pid = start(hog);

	expect(gpudibs_workers_add(workers, 0, &pid, 1), 0);
	expect_death(workers, pid, SIGKILL, "oom", "reached its memory limit (48 MiB");
	gpudibs_workers_free(workers);
}

const struct trial cgroup_trials[] = {
	TRIAL(more_than_the_limit_is_an_error),
	TRIAL(an_oom_kill_is_named),
	{ 0 },
};
