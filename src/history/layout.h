/* Where the history lies: history/UID/ of the state directory, in which only that user can write.
 */
#pragma once

#include <fcntl.h>
#include <stdbool.h>
#include <sys/stat.h>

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
