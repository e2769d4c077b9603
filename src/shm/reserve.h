/* Takes the space for a segment at once, or says why not where the kernel would send a signal. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/*
 * Grows the empty file @fd to @length_bytes, for a caller that asked for @asked_bytes. Fails with
 * ENOSPC if /dev/shm has no room, with ENOMEM if memory has none, and with EFBIG at ulimit -f.
 */
int shm_reserve(int fd, uint64_t asked_bytes, uint64_t length_bytes, struct error *error);
