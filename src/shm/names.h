/* What the name of a segment says about it. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

struct globs {
	char **items;
	size_t count;
};

/* What the user takes off, and adds to, the list of temporary names. */
struct shm_rules {
	struct globs keep, clean;
};

enum shm_nature {
	SHM_LASTING,
	SHM_KEPT, /* By a rule. */
	SHM_TEMPORARY,
};

/* Takes "cache*" and "/dev/shm/cache*" alike. Fails with EINVAL for any other directory. */
int globs_add(struct globs *globs, const char *glob);
void globs_clear(struct globs *globs);
void shm_rules_clear(struct shm_rules *rules);

/* Some names are meant to outlast a job, unless it has @failed. */
enum shm_nature shm_nature_of(const char *name, const struct shm_rules *rules, bool failed);

/* Takes what shm_open() does, and moves @name past the slash that may start it. */
int shm_check_name(const char **name, struct error *error);

/* The pid of its maker, for the libraries that put that in the name; else 0. */
pid_t shm_maker_of(const char *name);
