#include "trial.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include "base/file.h"

struct gpudibs_context *context;
struct early_handlers early_handlers;

void expect_text_at(const char *file, int line, const char *text, const char *part)
{
	if (text && strstr(text, part))
		return;
	fprintf(stderr, "%s:%d: there is no '%s' in '%s'\n", file, line, part, text ?: "NULL");
	_exit(1);
}

bool is_readable(int fd, int64_t timeout_ns)
{
	return clock_poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, clock_after(timeout_ns)) > 0;
}

static pid_t start_shell(const char *command, int out_fd)
{
	char *arguments[] = { "sh", "-c", (char *)command, NULL };
	posix_spawn_file_actions_t actions;
	pid_t pid = 0;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, out_fd, STDOUT_FILENO);
	expect(posix_spawnp(&pid, "sh", &actions, NULL, arguments, environ), 0);
	posix_spawn_file_actions_destroy(&actions);
	return pid;
}

void shell(const char *command)
{
	finish_fork(start_shell(command, STDOUT_FILENO));
}

pid_t spawn(const char *command)
{
	char byte = 0;
	int ends[2];

	expect(pipe2(ends, O_CLOEXEC), 0);

	pid_t pid = start_shell(command, ends[1]);

	close(ends[1]);
	while (byte != '\n')
		expect(read(ends[0], &byte, 1), 1);
	close(ends[0]);
	return pid;
}

void end_spawned(pid_t pid)
{
	expect(kill(pid, SIGKILL), 0);
	expect(waitpid(pid, NULL, 0), pid);
}

pid_t start_fork(void (*work)(void *data), void *data)
{
	pid_t pid = fork();

	if (pid == 0) {
		work(data);
		_exit(0);
	}
	expect(pid > 0, true);
	return pid;
}

void finish_fork(pid_t pid)
{
	int status = -1;

	expect(waitpid(pid, &status, 0), pid);
	expect(status, 0);
}

static void *find(const char *soname, const char *symbol)
{
	void *function = dlsym(dlopen(soname, RTLD_NOW), symbol);

	if (!function)
		expect_text(dlerror(), "no error");
	return function;
}

#define CUDA(symbol) ((int (*)())find("libcuda.so.1", symbol))
#define HIP(symbol) ((int (*)())find("libamdhip64.so.6", symbol))

void start_runtime(int device)
{
	struct gpudibs_snapshot *snapshot;
	void *handle = NULL;

	expect(gpudibs_snapshot_take(context, &snapshot), 0);

	bool amd = !strcmp(gpudibs_gpu_get_vendor(gpudibs_snapshot_get_gpu(snapshot, 0)), "amd");

	gpudibs_snapshot_free(snapshot);
	expect(amd ? HIP("hipInit")(0) : CUDA("cuInit")(0), 0);
	if (device >= 0 && amd)
		expect(HIP("hipSetDevice")(device) ?: HIP("hipMalloc")(&handle, 64 * MIB), 0);
	else if (device >= 0)
		expect(CUDA("cuDevicePrimaryCtxRetain")(&handle, device), 0);
}

int try_lease(unsigned int count, const char *ids, int64_t timeout_ns, struct gpudibs_lease **ret)
{
	struct gpudibs_request *request;

	expect(gpudibs_request_new(&request), 0);
	expect(count ? gpudibs_request_set_gpus(request, count) : 0, 0);
	expect(gpudibs_request_set_gpu_ids(request, ids), 0);

	int r = gpudibs_lease_acquire(context, request, timeout_ns, ret);

	gpudibs_request_free(request);
	return r;
}

struct gpudibs_lease *take_lease(unsigned int count, const char *ids)
{
	struct gpudibs_lease *lease = NULL;

	expect(try_lease(count, ids, PATIENCE_NS, &lease), 0);
	return lease;
}

static unsigned int count_our_threads(void)
{
	scoped_dir DIR *dir = file_open_dir(AT_FDCWD, "/proc/self/task");
	unsigned int count = 0;
	char path[64], name[32];

	for (const char *task; (task = file_next(dir));) {
		snprintf(path, sizeof(path), "%s/comm", task);
		count += file_read(dirfd(dir), path, name, sizeof(name)) > 0 &&
			 strncmp(name, "gpudibs-", 8) == 0;
	}
	return count;
}

static void prepare_early(void)
{
	if (early_handlers.prepare)
		early_handlers.prepare();
}

static void begin_child_early(void)
{
	if (early_handlers.child)
		early_handlers.child();
}

/* With no argument, lists the trials and their machines. */
int main(int argc, char **argv)
{
	const struct trial *const tables[] = { snapshot_trials, lease_trials, guard_trials };

	for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
		for (const struct trial *trial = tables[i]; trial->name; trial++) {
			if (argc < 2)
				printf("%s %s\n", trial->name, trial->machines);
			if (argc < 2 || strcmp(argv[1], trial->name) != 0)
				continue;
			expect(pthread_atfork(prepare_early, NULL, begin_child_early), 0);
			expect(gpudibs_context_new(&context), 0);
			trial->run();
			gpudibs_context_free(context);
			await(count_our_threads() == 0);
			return 0;
		}
	}
	return argc >= 2;
}
