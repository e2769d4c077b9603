#include "verify/probe.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/scoped.h"
#include "proc/signals.h"

/* A process that is stuck in the driver may outlast SIGKILL, and is then left behind. */
#define KILL_PATIENCE_NS (5 * SEC)
#define EXIT_POLL_NS (2 * MSEC)

#define mishap_set(mishap, of_kind, ...) \
	((mishap)->kind = (of_kind), text_format((mishap)->text, __VA_ARGS__))

static int spawn(struct probe *probe, const struct gpu_list *mask)
{
	const struct rig *rig = probe->rig;
	struct probe_order order = { rig->runtime, rig->machine, mask, rig->mask_form, getpid() };
	void *shared = mmap(NULL, sizeof(*probe->exchange), PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	int sockets[2];

	if (shared == MAP_FAILED)
		return -errno;
	probe->exchange = shared;
	probe->log_fd = memfd_create("gpudibs-probe", MFD_CLOEXEC);
	if (probe->log_fd < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) < 0)
		return -errno;

	scoped_fd int its_socket = sockets[1];

	probe->socket_fd = sockets[0];
	probe->pid = fork();
	if (probe->pid == 0)
		probe_process_run(&order, probe->exchange, its_socket, probe->log_fd);
	probe->alive = probe->pid > 0;
	return probe->alive ? 0 : -errno;
}

static void kill_probe(struct probe *probe)
{
	kill(probe->pid, SIGKILL);
	process_reap(probe->pid, clock_after(KILL_PATIENCE_NS));
	probe->alive = false;
}

/* Its socket closes before the driver has let go of it, which can take seconds. */
static int await_exit(struct probe *probe, int *ret_status)
{
	scoped_fd int fd = process_open_pid(probe->pid);
	int64_t deadline_ns = clock_after(probe->rig->timeout_ns);
	int r = 0;

	while (waitpid(probe->pid, ret_status, WNOHANG) == 0) {
		if (r == -EINTR || clock_now_ns() >= deadline_ns)
			return -ETIMEDOUT;
		r = rig_wait(probe->rig, fd, fd >= 0 ? deadline_ns : clock_after(EXIT_POLL_NS));
	}
	probe->alive = false;
	return 0;
}

/* A runtime that aborts says why on standard error. */
static void add_last_words(const struct probe *probe, struct text *text)
{
	char tail[256] = "";
	off_t size = lseek(probe->log_fd, 0, SEEK_END), room = sizeof(tail) - 1;

	if (pread(probe->log_fd, tail, (size_t)room, size > room ? size - room : 0) <= 0)
		return;

	const char *words = text_trim(tail);

	if (*words)
		text_add(text, ", saying: %s",
			 strrchr(words, '\n') ? strrchr(words, '\n') + 1 : words);
}

static void describe_death(const struct probe *probe, int status, const char *where,
			   struct mishap *mishap)
{
	struct text text = TEXT(mishap->text);

	mishap->kind = MISHAP_CRASHED;
	if (WIFSIGNALED(status))
		text_add(&text, "the probe died of %s", signal_name(WTERMSIG(status)).text);
	else
		text_add(&text, "the probe exited with status %d", WEXITSTATUS(status));
	text_add(&text, " in %.*s", CALL_NAME_MAX, where);
	add_last_words(probe, &text);
}

static void give_up_on(struct probe *probe, const char *where, struct mishap *mishap)
{
	mishap_set(mishap, MISHAP_HUNG, "the probe was still in %.*s after %s, and was killed",
		   CALL_NAME_MAX, where, format_duration(probe->rig->timeout_ns).text);
	kill_probe(probe);
}

bool probe_take_step(struct probe *probe, enum probe_step step, unsigned int argument,
		     struct mishap *mishap)
{
	struct probe_exchange *exchange = probe->exchange;
	char byte = 0;
	int status = 0;

	exchange->step = step;
	exchange->argument = argument;
	exchange->mishap.kind = MISHAP_NONE;
	send(probe->socket_fd, &byte, 1, MSG_NOSIGNAL);

	bool ready =
		rig_wait(probe->rig, probe->socket_fd, clock_after(probe->rig->timeout_ns)) == 0;

	if (ready && recv(probe->socket_fd, &byte, 1, MSG_DONTWAIT) == 1)
		*mishap = exchange->mishap;
	else if (ready && await_exit(probe, &status) == 0)
		describe_death(probe, status, exchange->call, mishap);
	else
		give_up_on(probe, exchange->call, mishap);
	return mishap->kind == MISHAP_NONE;
}

void probe_start(struct probe *probe, struct rig *rig, const struct gpu_list *mask,
		 struct sighting *ret)
{
	struct mishap mishap = { 0 };

	*probe = (struct probe){ .rig = rig, .socket_fd = -1, .log_fd = -1 };
	*ret = (struct sighting){ 0 };

	int r = spawn(probe, mask);

	if (r < 0) {
		mishap_set(&ret->mishap, MISHAP_UNTRIED, "cannot start a probe: %s", strerror(-r));
		return;
	}
	probe_take_step(probe, STEP_IDENTIFY, 0, &mishap);
	*ret = probe->exchange->sighting;
	ret->mishap = mishap;
}

void probe_end(struct probe *probe, struct mishap *mishap)
{
	int status = 0;

	close_fd(&probe->socket_fd);
	if (probe->alive && await_exit(probe, &status) < 0)
		give_up_on(probe, "_exit", mishap);
	else if (status)
		describe_death(probe, status, "_exit", mishap);
	close_fd(&probe->log_fd);
	if (probe->exchange)
		munmap(take_ptr(&probe->exchange), sizeof(*probe->exchange));
}
