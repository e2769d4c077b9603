/* How much of each user's files one look at the claims reads, so that a flood costs only its maker.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>

struct expense {
	uid_t uid;
	size_t files, bytes, leases;
};

/* Zeroed, nothing is spent. */
struct allowance {
	struct expense all, *users;
	size_t count;
};

void allowance_clear(struct allowance *allowance);

/* Whether the owner of @name may have another file read. Free of cost on an ordinary machine. */
bool allowance_covers(const struct allowance *allowance, int dir_fd, const char *name);

/* Counts a file that was read. Fails with E2BIG once all users together have had too much. */
int allowance_charge(struct allowance *allowance, const struct stat *file, bool is_lease);
