/* The machine's kernel driver: the one process that changes its state. */
#pragma once

#include "driver/fdinfo.h"
#include "machine/state.h"

/* What the driver keeps to itself about the client of the same index. */
struct seat {
	int fd;
	int64_t deadline_ns;	  /* When its present phase ends. */
	unsigned int kfd_pid;	  /* The name of its KFD directory, or 0. */
	struct demand kfd_demand; /* What that directory shows. */
	struct fdinfo fdinfo;
};

struct driver {
	struct state state;
	int listen_fd;
	unsigned int admitted;
	int64_t tick_ns;
	struct world world;
	struct seat seats[CLIENT_MAX];
};

/* Builds the machine in @directory. Clients can connect from then on. Needs a umask of 0. */
int driver_load(const char *directory, const struct machine *machine, const struct faults *faults,
		struct driver **ret);
void driver_unload(struct driver *driver);

/* Serves clients until @stop_fd is readable or hung up, then switches the machine off. */
void driver_serve(struct driver *driver, int stop_fd);
