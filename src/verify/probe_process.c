#include "verify/probe_process.h"

#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/scoped.h"
#include "proc/descriptors.h"

#define SMALL_BYTES 4096

struct subject {
	const struct probe_order *order;
	const struct runtime *runtime;
	struct runtime_library library;
	struct probe_exchange *exchange;
};

/* In a session of its own, the terminal's signals reach only the parent, which cleans up. */
static void withdraw(pid_t parent, int socket_fd, int log_fd)
{
	sigset_t none;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != parent)
		_exit(EXIT_FAILURE);
	setsid();
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	prctl(PR_SET_NAME, "gpudibs-probe");
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	descriptors_keep_only(socket_fd, log_fd);
	dup2(log_fd, STDERR_FILENO);
}

static int set_mask(const struct probe_order *order, struct sighting *sighting)
{
	struct text text = TEXT(sighting->variables);
	int r = 0;

	if (order->mask)
		r = order->mask->count ? mask_write(order->machine, order->mask, order->form)
				       : mask_write_none();
	for (const char *const *name = order->runtime->variables; *name; name++) {
		if (!order->mask)
			unsetenv(*name);

		const char *value = getenv(*name);

		/* The first is the one that selects. The others repeat or renumber it. */
		if (!text.length && value)
			text_add(&text, "%s=%s", *name, *value ? value : "''");
	}
	return r;
}

static void name_code(const struct subject *subject, int code, struct text *text)
{
	const char *name = subject->runtime->name_code(&subject->library, code);

	text_add(text, "%s (%d)", name ?: "an unknown code", code);
}

static int give_up(struct subject *subject, const char *why)
{
	subject->exchange->mishap.kind = MISHAP_UNTRIED;
	text_set(subject->exchange->mishap.text, why);
	return RUNTIME_OK;
}

static int identify(struct subject *subject)
{
	struct sighting *sighting = &subject->exchange->sighting;
	struct error error;
	int count = 0;

	if (set_mask(subject->order, sighting) < 0)
		return give_up(subject, "cannot set the mask: out of memory");
	if (runtime_load(subject->runtime, &subject->library, sighting->library, &error) < 0)
		return give_up(subject, error.text);

	int code = subject->runtime->start(&subject->library, &count);

	sighting->count = count > 0 ? (unsigned int)count : 0;
	for (int i = 0; !code && i < count && i < (int)GPU_MAX; i++)
		code = subject->runtime->identify(&subject->library, i, &sighting->devices[i]);
	return code;
}

static int prepare_to_pin(struct subject *subject)
{
	return subject->runtime->pin_needs_context ? subject->runtime->select(&subject->library, 0)
						   : RUNTIME_OK;
}

static int pin(struct subject *subject, size_t size)
{
	void *pointer = NULL;
	int code = subject->runtime->pin(&subject->library, &pointer, size, 0);

	/* Through a null pointer too: success without memory is a fault worth a crash. */
	if (!code)
		*(volatile char *)pointer = 1;
	return code;
}

static int try_edge(struct subject *subject, enum edge_case edge)
{
	struct edge_answer *answer = &subject->exchange->edge;
	struct text name = TEXT(answer->code_name);
	size_t size = edge == EDGE_HUGE_SIZE ? SIZE_MAX : edge == EDGE_ZERO_SIZE ? 0 : SMALL_BYTES;
	void *pointer = answer; /* Not null, unless the runtime makes it so. */

	answer->code =
		subject->runtime->pin(&subject->library, edge == EDGE_NULL_RESULT ? NULL : &pointer,
				      size, edge == EDGE_BAD_FLAGS ? UINT_MAX : 0);
	answer->gave_null = !pointer;
	name_code(subject, answer->code, &name);
	answer->recovered = pin(subject, SMALL_BYTES) == RUNTIME_OK;
	return RUNTIME_OK;
}

static int take_step(struct subject *subject, enum probe_step step, unsigned int argument)
{
	const struct runtime *runtime = subject->runtime;

	switch (step) {
	case STEP_IDENTIFY:
		return identify(subject);
	case STEP_PIN:
		return prepare_to_pin(subject) ?: pin(subject, TRIAL_BYTES);
	case STEP_ENTER:
		return runtime->select(&subject->library, (int)argument)
			       ?: runtime->fill(&subject->library, SMALL_BYTES);
	case STEP_ALLOCATE:
		return runtime->fill(&subject->library, TRIAL_BYTES);
	default:
		/* An allocator that refuses everything must not pass for a careful one. */
		return prepare_to_pin(subject) ?: pin(subject, SMALL_BYTES) ?: try_edge(subject, argument);
	}
}

void probe_process_run(const struct probe_order *order, struct probe_exchange *exchange,
		       int socket_fd, int log_fd)
{
	struct subject subject = { order, order->runtime, { .call = exchange->call }, exchange };
	char byte;

	withdraw(order->parent, socket_fd, log_fd);
	while (TEMP_FAILURE_RETRY(recv(socket_fd, &byte, 1, 0)) == 1) {
		int code = take_step(&subject, exchange->step, exchange->argument);

		if (code) {
			struct text text = TEXT(exchange->mishap.text);

			exchange->mishap.kind = MISHAP_REFUSED;
			text_add(&text, "%s returned ", exchange->call);
			name_code(&subject, code, &text);
		}
		send(socket_fd, &byte, 1, MSG_NOSIGNAL);
	}
	/* With nothing freed, as most programs end. */
	_exit(EXIT_SUCCESS);
}
