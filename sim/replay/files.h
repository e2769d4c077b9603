/* The captured files, laid out as a sysroot. */
#pragma once

#include "replay/tickers.h"

/* Makes @name such that reading it gives the text of @file, fails or blocks, as it did then. */
int files_create(int dir_fd, const char *name, const json_t *file);

/* Builds the sysroot in the machine's directory. On failure, @ret_path is the one to blame. */
int files_build(int dir_fd, json_t *files, struct tickers *tickers, const char **ret_path);

/* Renames KFD's directories of processes after their stand-ins. */
int files_translate_pids(int dir_fd, const json_t *pids);
