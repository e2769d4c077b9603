/* Use of a GPU that neither blocks a grant nor counts as an intrusion. */
#pragma once

#include "base/error.h"
#include "gpu/census.h"

struct tolerance_rule {
	char *glob; /* NULL unless it is by name. */
	uid_t uid;
	pid_t pid;
};

/* The zeroed struct is the default. */
struct tolerance {
	bool no_defaults;
	struct reading memory_bytes;
	struct tolerance_rule *rules;
	size_t count;
};

/* GLOB, user:USER, pid:PID, memory:SIZE or none. */
int tolerance_add(struct tolerance *tolerance, const char *rule, struct error *error);

/* One rule to a line. It takes all the good ones, and fails as the last bad one does. */
int tolerance_add_lines(struct tolerance *tolerance, const char *lines, struct error *error);
void tolerance_clear(struct tolerance *tolerance);

/* How much unexplained memory a GPU may have. */
uint64_t tolerance_memory_bytes(const struct tolerance *tolerance);

/* @draws_on_desktop: it has no lease, and only a graphics context beside a display server. */
bool tolerance_allows(const struct tolerance *tolerance, const struct tenant *tenant,
		      bool draws_on_desktop);

bool tenant_is_display_server(const struct tenant *tenant);
bool tenant_is_mps_server(const struct tenant *tenant);
