/* A /dev/shm for one tree alone, which the kernel frees when the last of that tree has ended. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* Gives it to this process, which must have one thread. A size of 0 is half the memory. */
int shm_make_private(uint64_t size_bytes, struct error *error);

/* Tries that in a child. */
int shm_check_private(uint64_t size_bytes, struct error *error);
