/* Running the container engine's command, one at a time, and never waiting for it. */
#pragma once

#include "proc/engine.h"

/* Zeroed, it has yet to be given an engine. */
struct petition {
	struct engine engine;

	/* Those of the job's own command, if we saw it run. */
	char *environment;
	size_t environment_size;
	char directory[PATH_MAX];

	pid_t pid; /* Of the latest, even once it has ended. */
	bool pending, abandoned;
	int output_fd;
	int64_t deadline_ns;

	bool succeeded;
	char output[1024];
};

void petition_clear(struct petition *petition);

/* From now on the engine runs where @client does, and with its variables, such as DOCKER_HOST. */
void petition_imitate(struct petition *petition, pid_t client);

/* Starts the engine with the NULL-ended @arguments. If it cannot, it has failed at once. */
void petition_start(struct petition *petition, const char *const *arguments, int64_t deadline_ns);

/* Tells it of a child that has been reaped, which need not be its own. */
void petition_reaped(struct petition *petition, pid_t pid, int wait_status);

/* Whether there is a result. One that is overdue is killed, and has failed. */
bool petition_is_over(struct petition *petition);
