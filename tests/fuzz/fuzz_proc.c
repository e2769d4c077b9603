/* The files of /proc and of a control group, and records of the kernel's log. */
#include <fcntl.h>
#include <string.h>

#include "base/text.h"
#include "cli/top/footprint.h"
#include "fuzz.h"
#include "lock/reservation.h"
#include "proc/container.h"
#include "proc/descriptors.h"
#include "proc/engine.h"
#include "proc/holdings.h"
#include "proc/identity.h"
#include "proc/mounts.h"
#include "proc/oom.h"
#include "proc/remains.h"
#include "proc/vitals.h"

/* No process has it. */
#define PID 4200000
#define PROCESS "proc/4200000/"
#define THREAD PROCESS "task/4200000/"

static bool confined;

/* The readers know their paths by heart, so the linker sends them through here. */
static const char *inside(const char *path)
{
	return !confined ? path : strstr(path, "..") ? "" : path + strspn(path, "/");
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
int __real_openat64(int dir_fd, const char *path, int flags, mode_t mode);
FILE *__real_fopen64(const char *path, const char *mode);
int __wrap_open64(const char *path, int flags, mode_t mode);
int __wrap_openat64(int dir_fd, const char *path, int flags, mode_t mode);
FILE *__wrap_fopen64(const char *path, const char *mode);
int __wrap_kill(pid_t pid, int signal);

int __wrap_open64(const char *path, int flags, mode_t mode)
{
	return __real_openat64(AT_FDCWD, inside(path), flags, mode);
}

int __wrap_openat64(int dir_fd, const char *path, int flags, mode_t mode)
{
	return __real_openat64(dir_fd, inside(path), flags, mode);
}

FILE *__wrap_fopen64(const char *path, const char *mode)
{
	return __real_fopen64(inside(path), mode);
}

/* A process that has no files is asked whether it exists, and none of the machine's may be. */
int __wrap_kill(pid_t pid, int signal)
{
	require(pid > 0 && signal == 0);
	errno = ESRCH;
	return -1;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void try_footprint(const struct process *process)
{
	scoped(footprints_clear) struct footprints footprints = { 0 };
	struct tenant tenant = { .match = TENANT_KNOWN, .ref = process->ref };

	footprints_update(&footprints, &(struct census){ .tenants = &tenant, .count = 1 });
	require(!footprints.count ||
		footprints_find(&footprints, process->ref)->process.parent == process->parent);
}

static void try_process(struct input *input)
{
	const char *stat = input_text(input), *status = input_text(input);
	struct process process, zombie;
	struct identity identity;
	struct container_id id;
	struct engine engine;
	struct vitals vitals;
	int exit_status;

	write_text(PROCESS "stat", stat);
	write_text(THREAD "stat", stat);
	write_text(PROCESS "status", status);
	write_text(THREAD "wchan", input_text(input));
	write_text(THREAD "syscall", input_text(input));
	write_bytes(PROCESS "cmdline", input->data, input->size);
	require(process_inner_pids(PID, (pid_t[INNER_PIDS_MAX]){ 0 }) <= INNER_PIDS_MAX);
	if (process_parse_stat(stat, &process) < 0)
		return;
	process.ref.pid = PID;
	identity_read_locally(&process, &identity);
	require((identity_has_uid(PID, identity.uid) > 0) ==
		!!memmem(status, strnlen(status, 1023), "\nUid:", 5));
	require(vitals_read(&process, &vitals) < 0 || vitals.thread == PID);
	require(remains_read_zombie(process.ref, &zombie, &exit_status) < 0 || zombie.ended);
	require(!container_of_monitor(&process, &id) || strlen(id.text) == CONTAINER_ID_LENGTH);
	require(!engine_of_client(&process, &engine) || engine.count);
	try_footprint(&process);
}

static void try_groups(struct input *input)
{
	scoped(memory_close) struct memory_groups groups = MEMORY_GROUPS_NONE;
	const char *cgroups = input_text(input), *figure;
	struct containers containers = { 0 };
	struct place place;

	write_text(PROCESS "cgroup", cgroups);
	write_text("proc/self/mountinfo", input_text(input));
	write_text("cg/a/memory.max", figure = input_text(input));
	write_text("cg/a/memory.limit_in_bytes", figure);
	write_text("cg/a/memory.current", figure = input_text(input));
	write_text("cg/a/memory.usage_in_bytes", figure);
	write_text("cg/a/memory.stat", input_text(input));

	containers_parse_cgroups(cgroups, &containers);
	for (unsigned int i = 0; i < containers.count; i++)
		require(strstr(cgroups, containers.ids[i].text));
	memory_open(PID, &groups);

	const struct memory_limit *limit = memory_read(&groups);

	require(!limit || limit->used_bytes <= strtoull(figure, NULL, 10));
	require(mounts_locate("self", "/cg/a b/c", &place) < 0 ||
		text_after("/cg/a b/c", place.point));
}

static void try_lines(struct input *input)
{
	struct oom_victim victim;
	struct holdings holdings;

	require(oom_parse_record(input_text(input), &victim) < 0 || victim.pid > 0);
	write_text(PROCESS "maps", input_text(input));
	holdings_read(PID, 26, &holdings);
	for (size_t i = 1; i < holdings.count; i++)
		require(holdings.items[i - 1].inode < holdings.items[i].inode);
	holdings_clear(&holdings);
}

/* The rest of the input is the environment of a process whose parent has none. */
static void try_environment(struct input *input)
{
	static const char step[] = "SLURM_JOB_ID=41\0SLURM_STEP_ID=0\0SLURM_PROCID=3";
	struct process_ref refs[] = { { PID + 1, 8 }, { PID + 2, 7 } };
	struct crew crew;

	write_bytes("proc/4200001/environ", input->data, input->size);
	require(crew_of_lineage(&(struct process_list){ refs, 2 }, &crew));
	require(!crew.group[strspn(crew.group, CLAIM_ID_CHARACTERS)]);
	require(!crew.task[strspn(crew.task, "0123456789./batch")] && !*crew.group == !*crew.task);
	require(!text_after(crew.group, "slurm-") ||
		memmem(input->data, input->size, "SLURM_JOB_ID=", 13));
	require(input->size != sizeof(step) || memcmp(input->data, step, sizeof(step)) != 0 ||
		text_after(crew.group, "slurm-41"));
}

static bool count_child(const struct process *process, void *count)
{
	require(process->ref.pid == PID + 1);
	++*(int *)count;
	return true;
}

static void try_children(const char *children)
{
	int count = 0;

	write_text(PROCESS "stat", "4200000 (a) S 1 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 1 0 7");
	write_text("proc/4200001/stat",
		   "4200001 (b) S 4200000 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 1 0 8");
	write_text(THREAD "children", children);
	require(tree_walk(PID, count_child, &count) == 0);
	require(count || !strstr(children, " 4200001 "));
}

static void try_descriptor(const char *target)
{
	struct label node;

	(void)unlink("link");
	if (symlink(target, "link") < 0)
		return;
	require(descriptors_read_node(AT_FDCWD, "link", &node) == 0);
	require(strstr(target, node.text) && !strchr(node.text, '/'));
	require(strcmp(target, "/dev/nvidia0 (deleted)") != 0 || strcmp(node.text, "nvidia0") == 0);
}

static void try_surroundings(struct input *input)
{
	const char *offsets = input_text(input), *map = input_text(input);

	write_text("proc/self/timens_offsets", offsets);
	write_text("proc/self/uid_map", map);

	int64_t before_ns = clock_read_ns(CLOCK_BOOTTIME), host_ns = reservation_clock_ns();

	require(strstr(offsets, "boottime") || host_ns >= before_ns);
	require(strcmp(offsets, "boottime -9 0\n") != 0 || host_ns >= before_ns + 9 * SEC);
	require(identity_is_unmapped(65534) || strstr(map, "4294967295"));
	require(!identity_is_unmapped(65534) || strcmp(map, " 0 0 4294967295\n") != 0);
	try_children(input_text(input));
	try_descriptor(input_text(input));
}

/* The first byte says which files follow. */
void fuzz(struct input *input)
{
	char kind;

	input_bytes(input, &kind, 1);
	confined = true;
	if (kind == 'p')
		try_process(input);
	else if (kind == 'g')
		try_groups(input);
	else if (kind == 'e')
		try_environment(input);
	else if (kind == 's')
		try_surroundings(input);
	else
		try_lines(input);
	confined = false;
}
