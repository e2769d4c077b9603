#include "proc/remains.h"

#include <sys/ioctl.h>
#include <sys/wait.h>

#include "base/scoped.h"

/* As proc_pid_stat(5) counts. */
#define STAT_EXIT_CODE 52

/* The first version of struct pidfd_info, which our oldest headers lack. */
struct pidfd_facts {
	uint64_t mask, cgroup;
	uint32_t ids[11];
	int32_t exit_code;
};

#define GET_FACTS _IOWR(0xff, 11, struct pidfd_facts)
#define FACT_EXIT (UINT64_C(1) << 3)

/* To those who may not trace a process, such as one under sudo, its status is shown as 0. */
static bool is_hidden(pid_t pid)
{
	char target;

	return readlink(process_path(pid, "exe").text, &target, 1) < 0 && errno == EACCES;
}

int remains_read_zombie(struct process_ref ref, struct process *ret, int *ret_status)
{
	struct process process;
	char stat[1024];

	if (is_hidden(ref.pid))
		return -EACCES;
	if (process_read_file(ref.pid, "stat", stat, sizeof(stat)) < 0 ||
	    process_parse_stat(stat, &process) < 0 || !process_same(process.ref, ref))
		return -ESRCH;

	const char *field = process_stat_field(stat, STAT_EXIT_CODE);

	if (!*field || !process.ended)
		return -ENODATA;
	*ret = process;
	*ret_status = (int)strtol(field, NULL, 10);
	return 0;
}

int remains_read_pidfd(int pidfd, int *ret_status)
{
	struct pidfd_facts facts = { .mask = FACT_EXIT };

	if (ioctl(pidfd, GET_FACTS, &facts) < 0 || !(facts.mask & FACT_EXIT))
		return -ENODATA;
	*ret_status = facts.exit_code;
	return 0;
}

enum exit_source remains_probe(void)
{
	pid_t child = fork();
	int status;

	if (child == 0)
		_exit(0);
	if (child < 0)
		return EXITS_FROM_CHILDREN;

	scoped_fd int pidfd = process_open_pid(child);

	(void)TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
	if (pidfd < 0)
		return EXITS_FROM_CHILDREN;
	return remains_read_pidfd(pidfd, &status) == 0 ? EXITS_FROM_PIDFDS : EXITS_FROM_ZOMBIES;
}

const char *exit_source_name(enum exit_source source)
{
	static const char *const names[] = { "children", "zombie", "pidfd", "connector", "trace" };

	return names[source];
}
