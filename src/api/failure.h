/* What gpudibs_last_error() gives: one message for each thread. */
#pragma once

#include <errno.h>

#include "base/error.h"

void failure_record(const char *text);

/* Each returns @code. This one keeps @error only if that is negative. */
static inline int failure_pass(int code, const struct error *error)
{
	if (code < 0)
		failure_record(error->text);
	return code;
}

#define failure_set(code, ...)                                                  \
	({                                                                      \
		struct error failure;                                           \
		failure_pass(error_set(&failure, code, __VA_ARGS__), &failure); \
	})

#define failure_null() failure_set(-EINVAL, "%s() was given a null pointer", __func__)
#define failure_memory() failure_set(-ENOMEM, "out of memory")
