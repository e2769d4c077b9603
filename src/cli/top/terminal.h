/* The terminal, and all that knows of ncurses: canvases go out, keys and signals come in. */
#pragma once

#include <poll.h>
#include <signal.h>

#include "base/error.h"
#include "cli/top/canvas.h"

#define TERMINAL_FD_COUNT 2

struct terminal {
	struct screen *screen;
	bool unicode, coloured;
	int signal_fd;
	sigset_t caller_mask;
};

#define TERMINAL_CLOSED ((struct terminal){ .signal_fd = -1 })

/* It has to be closed even after a failure, and is then as it was found. */
int terminal_open(struct terminal *terminal, struct error *error);
void terminal_close(struct terminal *terminal);

void terminal_prepare(const struct terminal *terminal, struct pollfd ret[TERMINAL_FD_COUNT]);

/* Sees to resizing and suspension. Returns the signal to end by, SIGHUP for a hang-up, or 0. */
int terminal_dispatch(struct terminal *terminal, const struct pollfd fds[TERMINAL_FD_COUNT]);

/* The next of enum key, or -EAGAIN. */
int terminal_read_key(void);
void terminal_discard_keys(void);

/* Makes @canvas blank, and of the terminal's size. */
int terminal_start_frame(const struct terminal *terminal, struct canvas *canvas);
void terminal_show(const struct terminal *terminal, const struct canvas *canvas);
