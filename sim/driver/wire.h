/* The driver's socket: each request has one reply. Hanging up gives back whatever was granted. */
#pragma once

#include "machine/world.h"

struct request {
	enum {
		REQUEST_USE,
		REQUEST_FAULT
	} kind;
	struct demand demand;
	char specs[2048]; /* Faults, one a line. */
};

struct reply {
	int result;
	int64_t visible_ns; /* Read just before the change was published. */
	struct error error;
};

int wire_listen(int dir_fd);

/* Returns the connection once the driver has carried out @request. */
int wire_call(int dir_fd, const struct request *request, int64_t *ret_visible_ns,
	      struct error *error);

/* Another request on that connection. A new demand replaces the last, unless it is refused. */
int wire_ask(int fd, const struct request *request, int64_t *ret_visible_ns, struct error *error);

/* Returns once the driver has acted on it. */
void wire_hang_up(int fd);
