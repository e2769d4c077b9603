/* Switching a machine on and off: its directory, its driver process and its X server. */
#pragma once

#include <sys/types.h>

#include "cli/environment.h"
#include "machine/fault.h"
#include "replay/spaces.h"

struct power {
	char directory[PATH_MAX];
	int cord_fd; /* The driver runs until this is closed, by us or by our death. */
	pid_t driver, display;
	pid_t init; /* Of the PID namespace in which a container is replayed. */
};

#define POWER_OFF             \
	{                     \
		.cord_fd = -1 \
	}

/* Also puts this process's environment on the machine. Call power_off() even if it fails. */
int power_on(struct power *power, const struct installation *installation,
	     const struct machine *machine, const struct faults *faults, struct error *error);

/* The same for the machine in @capture. */
int power_replay(struct power *power, const struct installation *installation,
		 const json_t *capture, struct spaces spaces, struct error *error);

void power_off(struct power *power);
