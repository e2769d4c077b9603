/* The one assertion of the trial programs, which works in any thread and any fork. */
#pragma once

#include <err.h>
#include <gpudibs.h>
#include <inttypes.h>
#include <unistd.h>

static inline void expect_at(const char *file, int line, const char *text, int64_t got,
			     int64_t wanted)
{
	if (got == wanted)
		return;
	warnx("%s:%d: %s is %" PRId64 ", not %" PRId64 " (last error: %s)", file, line, text, got,
	      wanted, gpudibs_last_error());
	_exit(1);
}

#define expect(got, wanted) expect_at(__FILE__, __LINE__, #got, (int64_t)(got), (int64_t)(wanted))
