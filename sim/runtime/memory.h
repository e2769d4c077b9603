/* The allocators of both runtimes. Device memory is only an address and a charge. */
#pragma once

#include "runtime/session.h"

enum outcome memory_allocate(int device, size_t size, uintptr_t *ret);

/* @flags_valid is the vendor's judgement. The other arguments are the caller's own. */
enum outcome memory_pin(void **ret, size_t size, bool flags_valid);

enum outcome memory_free(uintptr_t address, bool pinned);

/* Whether one block of device memory holds all of this range. */
enum outcome memory_check_range(uintptr_t address, size_t size);

/* Forgets the blocks that went with a context. */
void memory_forget(int device);

enum outcome memory_get_info(int device, size_t *ret_free, size_t *ret_total);
