#include "job/say.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "proc/descriptors.h"
#include "proc/signals.h"

#define PATIENCE_NS (20 * MSEC)
#define HEED_NS (200 * MSEC)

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
static void compose(enum tone tone, const char *raw, char ret[PIPE_BUF])
{
	char inert[PIPE_BUF - 32];
	struct text message = TEXT(inert), line = text_start(ret, PIPE_BUF);

	text_add_inert(&message, raw);
	text_add(&line, "gpudibs: %s%s%s\n", tone_start(tone, STDERR_FILENO), inert,
		 tone_end(tone, STDERR_FILENO));
}

__attribute__((format(printf, 3, 0))) static void say_line(enum tone tone, bool patient,
							   const char *format, va_list args)
{
	char raw[PIPE_BUF], line[PIPE_BUF];

	vsnprintf(raw, sizeof(raw), format, args);
	compose(tone, raw, line);

	/* Signals are blocked here, and a reader who never comes must not make us deaf to them. */
	for (const char *rest = line; *rest;) {
		ssize_t written =
			descriptors_write_by(STDERR_FILENO, rest, strlen(rest),
					     clock_after(patient ? HEED_NS : PATIENCE_NS));

		if (written < 0 || !patient || signal_end_is_pending())
			return;
		rest += written;
	}
}

void say(enum tone tone, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	say_line(tone, true, format, args);
	va_end(args);
}

void say_in_passing(enum tone tone, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	say_line(tone, false, format, args);
	va_end(args);
}

void say_lines_in_passing(char *lines)
{
	int64_t deadline_ns = clock_after(PATIENCE_NS);
	char line[PIPE_BUF];

	for (const char *raw; (raw = strsep(&lines, "\n"));) {
		if (!*raw)
			continue;
		compose(TONE_PLAIN, raw, line);
		if (descriptors_write_by(STDERR_FILENO, line, strlen(line), deadline_ns) <
		    (ssize_t)strlen(line))
			return;
	}
}
