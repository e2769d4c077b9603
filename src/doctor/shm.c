/* Whether /dev/shm has room for a data loader, and what dead jobs have left in it. */
#include <fcntl.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/scoped.h"
#include "doctor/doctor.h"
#include "shm/names.h"
#include "shm/space.h"

/* Eight workers with two batches of 64 MiB each in their queues. */
#define ENOUGH_BYTES (1024 * MIB)
/* A batch in a queue is open in no process. */
#define QUEUED_NS (600 * SEC)

#define ENLARGE "sudo mount -o remount,size=8G " SHM_PATH ", or docker run --shm-size=8g"

struct leaks {
	size_t count;
	uint64_t bytes, largest_bytes;
	char largest[NAME_MAX + 1];
};

static void check_size(struct checks *checks, int dir_fd)
{
	struct shm_space space = { 0 };
	int r = shm_read_space(dir_fd, &space);
	struct shm_users users;
	char buffer[512];
	struct text largest = TEXT(buffer);

	if (faccessat(dir_fd, ".", W_OK | X_OK, 0) < 0) {
		checks_add(checks, "shm-size", CHECK_FAIL,
			   errno == EROFS ? "sudo mount -o remount,rw " SHM_PATH
					  : "sudo chmod 1777 " SHM_PATH,
			   "this user cannot write to " SHM_PATH ": %s", strerror(errno));
	} else if (r < 0) {
		checks_add(checks, "shm-size", r == -ENODATA ? CHECK_PASS : CHECK_SKIP, NULL,
			   SHM_PATH ": %s", r == -ENODATA ? "no limit" : strerror(-r));
	} else if (space.size_bytes < ENOUGH_BYTES) {
		checks_add(checks, "shm-size", CHECK_WARN, ENLARGE,
			   SHM_PATH " is only %s, which a data loader or NCCL soon fills",
			   format_size(space.size_bytes).text);
	} else if (shm_room_bytes(space) < ENOUGH_BYTES &&
		   space.used_bytes > space.size_bytes / 2) {
		shm_find_users(dir_fd, &(struct process_list){ 0 }, &users);
		shm_describe_users(&users, &largest);
		checks_add(
			checks, "shm-size", CHECK_WARN,
			"du -ah " SHM_PATH " | sort -h, and remove what is not needed; or gpudibs "
			"run --private-shm",
			SHM_PATH " has only %s of its %s left%s%s",
			format_size(shm_room_bytes(space)).text, format_size(space.size_bytes).text,
			*buffer ? "; largest: " : "", buffer);
	} else {
		checks_add(checks, "shm-size", CHECK_PASS, NULL, SHM_PATH " has %s free of %s",
			   format_size(shm_room_bytes(space)).text,
			   format_size(space.size_bytes).text);
	}
}

/* Only the kernel knows of every user, and tells a file's owner by granting a lease. */
static int probe_use(int dir_fd, const char *name)
{
	scoped_fd int fd = openat(dir_fd, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);

	/* Whoever opens it meanwhile is announced by a signal, and SIGIO would end us. */
	if (fd < 0 || fcntl(fd, F_SETSIG, SIGURG) < 0 || fcntl(fd, F_SETLEASE, F_WRLCK) < 0)
		return -errno;
	return 0;
}

static bool is_leak(int dir_fd, const char *name, const struct stat *status, bool pids_are_ours)
{
	pid_t maker = pids_are_ours ? shm_maker_of(name) : 0;
	struct process process;

	if (!S_ISREG(status->st_mode) ||
	    shm_nature_of(name, &(struct shm_rules){ 0 }, true) != SHM_TEMPORARY)
		return false;
	if (maker)
		return process_read(maker, &process) == -ESRCH &&
		       probe_use(dir_fd, name) != -EAGAIN;
	return clock_wall_ns() - clock_from_timespec(status->st_mtim) > QUEUED_NS &&
	       probe_use(dir_fd, name) == 0;
}

static struct leaks find_leaks(int dir_fd)
{
	scoped_dir DIR *dir = file_open_dir(dir_fd, ".");
	bool pids_are_ours = !shm_is_borrowed(dir_fd);
	struct leaks leaks = { 0 };
	struct stat status;

	for (const char *name; dir && (name = file_next(dir));) {
		if (fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
		    !is_leak(dir_fd, name, &status, pids_are_ours))
			continue;
		leaks.count++;
		leaks.bytes += file_allocated_bytes(&status);
		if (file_allocated_bytes(&status) >= leaks.largest_bytes) {
			leaks.largest_bytes = file_allocated_bytes(&status);
			text_set(leaks.largest, name);
		}
	}
	return leaks;
}

static void check_leaks(struct checks *checks, int dir_fd)
{
	struct leaks leaks = find_leaks(dir_fd);
	char path[PATH_MAX], remedy[sizeof(checks->items->remedy)];

	if (!leaks.count) {
		checks_add(checks, "shm-leaks", CHECK_PASS, NULL,
			   "no temporary segment is seen to have outlived its job");
		return;
	}
	text_format(path, SHM_PATH "/%s", leaks.largest);
	text_format(remedy, "gpudibs clean; what no run recorded is for its owner to remove: rm %s",
		    doctor_quote(path).text);
	checks_add(checks, "shm-leaks", CHECK_WARN, remedy,
		   "%s in %zu temporary segment%s of jobs that seem to have ended; largest: %s",
		   format_size(leaks.bytes).text, leaks.count, plural(leaks.count), path);
}

void doctor_check_shm(struct checks *checks)
{
	scoped_fd int fd = shm_open_dir(0);

	if (fd >= 0) {
		check_size(checks, fd);
		check_leaks(checks, fd);
		return;
	}
	checks_add(checks, "shm-size", CHECK_FAIL,
		   "sudo mkdir -p " SHM_PATH " && sudo mount -t tmpfs -o mode=1777 tmpfs " SHM_PATH,
		   "cannot open " SHM_PATH ": %s", strerror(-fd));
	checks_add(checks, "shm-leaks", CHECK_SKIP, NULL, "there is no " SHM_PATH " to look in");
}
