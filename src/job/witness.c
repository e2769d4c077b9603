#include "job/witness.h"

#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/scoped.h"
#include "proc/descriptors.h"
#include "proc/process.h"
#include "proc/signals.h"

/* One that was sent to the witness alone must not vouch for another, days later. */
#define MEMORY_NS SEC
#define ANSWER_NS (200 * MSEC)
#define EXIT_WAIT_NS (100 * MSEC)

struct memory {
	unsigned int counts[NSIG];
	int64_t last_ns[NSIG];
};

static void take_in(struct memory *memory, int signals_fd)
{
	for (int signal; (signal = signals_read(signals_fd, NULL));) {
		int64_t now_ns = clock_now_ns();

		if (now_ns - memory->last_ns[signal] > MEMORY_NS)
			memory->counts[signal] = 0;
		memory->counts[signal]++;
		memory->last_ns[signal] = now_ns;
		/* A front that was stopped comes to ask about all of them only now. */
		for (int each = 0; signal == SIGCONT && each < NSIG; each++)
			memory->last_ns[each] = now_ns;
	}
}

static bool recall(struct memory *memory, int signal)
{
	bool saw = signal < NSIG && memory->counts[signal] &&
		   clock_now_ns() - memory->last_ns[signal] <= MEMORY_NS;

	if (saw)
		memory->counts[signal]--;
	return saw;
}

static _Noreturn void bear_witness(int fd, int signals_fd)
{
	struct pollfd fds[] = { { fd, POLLIN, 0 }, { signals_fd, POLLIN, 0 } };
	struct memory memory = { 0 };
	unsigned char message[2];

	prctl(PR_SET_NAME, "gpudibs-witness");
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	descriptors_keep_only(fd, signals_fd);
	for (;;) {
		clock_poll(fds, ARRAY_SIZE(fds), NEVER);

		ssize_t got = recv(fd, message, sizeof(message), MSG_DONTWAIT);

		if (got == 0 || (got < 0 && errno != EAGAIN))
			_exit(0);
		take_in(&memory, signals_fd);
		if (got == sizeof(message)) {
			message[1] = recall(&memory, message[1]);
			send(fd, message, sizeof(message), MSG_NOSIGNAL);
		}
	}
}

void witness_start(struct witness *witness, int signals_fd)
{
	int fds[2];

	*witness = (struct witness){ .fd = -1 };
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds) < 0)
		return;
	witness->pid = fork();
	if (witness->pid == 0)
		bear_witness(fds[1], signals_fd);
	close(fds[1]);
	witness->fd = fds[0];
}

void witness_dismiss(struct witness *witness)
{
	close_fd(&witness->fd);
	process_reap(witness->pid, clock_after(EXIT_WAIT_NS));
}

bool witness_saw(struct witness *witness, int signal)
{
	unsigned char message[2] = { ++witness->question, (unsigned char)signal };
	struct pollfd answer = { witness->fd, POLLIN, 0 };
	int64_t deadline_ns = clock_after(ANSWER_NS);

	if (send(witness->fd, message, sizeof(message), MSG_NOSIGNAL | MSG_DONTWAIT) < 0)
		return false;
	/* A witness that was stopped may still owe us earlier answers. */
	while (clock_poll(&answer, 1, deadline_ns) > 0 &&
	       recv(witness->fd, message, sizeof(message), MSG_DONTWAIT) == sizeof(message))
		if (message[0] == witness->question)
			return message[1];
	return false;
}
