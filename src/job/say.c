#include "job/say.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#define PATIENCE_NS (20 * MSEC)

const char *tone_start(enum tone tone, int fd)
{
	static const char *const colours[] = { "", "\033[32m", "\033[33m", "\033[31m" };
	bool wanted = !*(getenv("NO_COLOR") ?: "") && strcmp(getenv("TERM") ?: "dumb", "dumb") != 0;

	return tone != TONE_PLAIN && wanted && isatty(fd) ? colours[tone] : "";
}

const char *tone_end(enum tone tone, int fd)
{
	return *tone_start(tone, fd) ? "\033[0m" : "";
}

/* One write of at most PIPE_BUF bytes, so that the job's own output cannot cut into it. */
__attribute__((format(printf, 3, 0))) static void say_line(enum tone tone, int64_t deadline_ns,
							   const char *format, va_list args)
{
	struct pollfd output = { .fd = STDERR_FILENO, .events = POLLOUT };
	char raw[PIPE_BUF], inert[PIPE_BUF - 32], line[PIPE_BUF];
	struct text message = TEXT(inert);

	vsnprintf(raw, sizeof(raw), format, args);
	text_add_inert(&message, raw);
	text_format(line, "gpudibs: %s%s%s\n", tone_start(tone, STDERR_FILENO), inert,
		    tone_end(tone, STDERR_FILENO));
	if (clock_poll(&output, 1, deadline_ns) > 0)
		(void)file_write_all(STDERR_FILENO, line, strlen(line));
}

void say(enum tone tone, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	say_line(tone, NEVER, format, args);
	va_end(args);
}

void say_in_passing(enum tone tone, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	say_line(tone, clock_after(PATIENCE_NS), format, args);
	va_end(args);
}
