/* The files of the history: history/UID/ of the state directory, where only that user writes. */
#pragma once

#include <fcntl.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "base/json.h"
#include "lock/state.h"

#define HISTORY_FORMAT 1
#define HISTORY_END "end"

#define HISTORY_FOLDER "history"
#define HISTORY_CURRENT "runs.jsonl"
#define HISTORY_PREVIOUS "runs.old.jsonl"

/* At the first, the current file becomes the previous. No file passes the second. */
#define HISTORY_FULL_BYTES ((off_t)4 << 20)
#define HISTORY_MAX_BYTES ((off_t)6 << 20)

#define HISTORY_OPEN_FOLDER (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

/* Whether only @uid can have written it. */
static inline bool history_is_of(const struct stat *status, uid_t uid)
{
	return status->st_uid == uid && !(status->st_mode & (S_IWGRP | S_IWOTH));
}

/* Adds a line to the caller's own. It takes no lock, and a failure costs only the line. */
int logbook_add(const struct state *state, const json_t *json);

/* Notes that a reservation ends now, for one who cannot correct its owner's line. */
int logbook_add_end(const struct state *state, const char *reservation_id);
