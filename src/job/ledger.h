/*
 * What a job would leave if all of gpudibs were killed, written down for `gpudibs clean`. The
 * keeper holds a lock on the file for as long as it lives, and removes it if nothing is left.
 */
#pragma once

#include <limits.h>

#include "base/file.h"
#include "proc/tree.h"
#include "shm/names.h"
#include "shm/segments.h"

#define LEDGER_SHELVES_MAX 2

/* Where ledgers are kept, and how their names begin. */
struct shelf {
	char directory[PATH_MAX], prefix[NAME_MAX];
};

struct ledger {
	char path[PATH_MAX];
	int fd;
};

/* What it says. A writer lends the lists, and a reader owns them. */
struct legacy {
	struct process_ref first;
	char program[64];
	bool ends_orphans, succeeded;
	struct process_list processes;
	struct shm_rules rules;

	/* For a reader: whether its pids mean anything here, and its segments are elsewhere. */
	bool this_boot, this_namespace, unreached;
};

/* In $GPUDIBS_DIR and beside it, where we can write; or else /tmp. Returns how many. */
size_t ledger_shelves(struct shelf ret[LEDGER_SHELVES_MAX]);

/* These create nothing yet. A new ledger goes on the first shelf. */
void ledger_init_at(struct ledger *ledger, const struct shelf *shelf, const char *id);
void ledger_init(struct ledger *ledger, const char *id);

/* Lists those of @segments that are the job's, and those with a pid in their names. */
int ledger_write(struct ledger *ledger, const struct legacy *legacy,
		 const struct segments *segments);

/*
 * Takes a ledger whose keeper has gone, and ties those of its segments that are still there.
 * Fails with EBUSY while the keeper lives, EPERM if it is not ours, EPROTO for a later version and
 * EBADMSG if it is damaged.
 */
int ledger_take(struct ledger *ledger, struct segments *segments, struct legacy *ret);
void legacy_clear(struct legacy *legacy);

void ledger_remove(struct ledger *ledger);
void ledger_close(struct ledger *ledger);
