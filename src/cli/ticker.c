#include "cli/ticker.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/columns.h"
#include "proc/descriptors.h"

#define PREFIX "gpudibs: "
#define ERASE "\r\033[K"
#define USUAL_COLUMNS 80U
#define COLUMNS_MAX 400U
#define PATIENCE_NS (20 * MSEC)

bool ticker_is_possible(void)
{
	const char *terminal = getenv("TERM") ?: "";

	if (!*terminal || strcmp(terminal, "dumb") == 0 || !isatty(STDERR_FILENO))
		return false;

	/* A terminal that does not control us has no background. */
	pid_t foreground = tcgetpgrp(STDERR_FILENO);

	return foreground < 0 ? errno == ENOTTY : foreground == getpgrp();
}

/* The last column is left empty, since some terminals wrap as soon as it is filled. */
static size_t room(void)
{
	struct winsize size = { 0 };

	(void)ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
	return (!size.ws_col		    ? USUAL_COLUMNS
		: size.ws_col < COLUMNS_MAX ? size.ws_col
					    : COLUMNS_MAX) -
	       1;
}

bool ticker_fits(const char *message)
{
	return strlen(PREFIX) + strlen(message) <= room();
}

static bool put(const char *bytes)
{
	return descriptors_write_by(STDERR_FILENO, bytes, strlen(bytes), clock_after(PATIENCE_NS)) >
	       0;
}

void ticker_show(struct ticker *ticker, const char *message)
{
	char whole[sizeof(ticker->shown)], line[sizeof(ticker->shown)];
	struct text text = TEXT(line);

	text_format(whole, PREFIX "%s", message);
	text_add(&text, ERASE);
	(void)text_add_fitted(&text, whole, room());
	if (strcmp(line, ticker->shown) != 0 && put(line))
		text_set(ticker->shown, line);
}

void ticker_clear(struct ticker *ticker)
{
	/* From the background it would erase the shell's prompt. */
	if (*ticker->shown && ticker_is_possible())
		put(ERASE);
	*ticker->shown = '\0';
}
