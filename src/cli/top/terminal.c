#include "cli/top/terminal.h"

#define NCURSES_NOMACROS
#include <curses.h>
#include <langinfo.h>
#include <locale.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>

#include "base/scoped.h"
#include "cli/top/view.h"
#include "proc/signals.h"

#define INSTEAD "use gpudibs status instead"
/* How long after Esc the rest of a key's sequence may come. */
#define ESCAPE_DELAY_MS 50
/* Any size can be claimed for a terminal, and each cell costs memory. */
#define SIDE_MAX 1000

static const int taken_signals[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGCONT, SIGWINCH };

/* In the background this stops us, at a point where a signal can still end us. */
static void await_foreground(void)
{
	tcdrain(STDOUT_FILENO);
}

static int take_signals(struct terminal *terminal)
{
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < ARRAY_SIZE(taken_signals); i++)
		if (!signal_is_ignored(taken_signals[i]))
			sigaddset(&set, taken_signals[i]);
	sigprocmask(SIG_BLOCK, &set, &terminal->caller_mask);
	terminal->signal_fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
	return terminal->signal_fd < 0 ? -errno : 0;
}

static void do_nothing(int signal)
{
	(void)signal;
}

/*
 * ncurses leaves for good the signals that have a handler when it starts. Otherwise it would
 * ignore SIGTSTP during each refresh, which throws away one that is pending.
 */
static SCREEN *start_curses(void)
{
	struct sigaction before[ARRAY_SIZE(taken_signals)];

	for (size_t i = 0; i < ARRAY_SIZE(taken_signals); i++)
		sigaction(taken_signals[i], &(struct sigaction){ .sa_handler = do_nothing },
			  &before[i]);

	SCREEN *screen = newterm(NULL, stdout, stdin);

	for (size_t i = 0; i < ARRAY_SIZE(taken_signals); i++)
		sigaction(taken_signals[i], &before[i], NULL);
	return screen;
}

/* The eight basic colours on the default background, which suit whatever theme the user has. */
static bool start_colours(void)
{
	static const short colours[INK_COUNT] = {
		[INK_PLAIN] = -1,	    [INK_FAINT] = -1,
		[INK_ACCENT] = COLOR_CYAN,  [INK_GOOD] = COLOR_GREEN,
		[INK_DOUBT] = COLOR_YELLOW, [INK_ALARM] = COLOR_RED,
		[INK_USE] = COLOR_CYAN,	    [INK_MEMORY] = COLOR_MAGENTA,
	};

	if (*(getenv("NO_COLOR") ?: "") || !has_colors() || start_color() == ERR ||
	    use_default_colors() == ERR)
		return false;
	for (int ink = 1; ink < INK_COUNT; ink++)
		init_pair((short)ink, colours[ink], -1);
	return true;
}

/* Takes up the size that it has now, and forgets what it was showing. */
static void adapt(void)
{
	struct winsize size;

	if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row && size.ws_col)
		resize_term(smaller(size.ws_row, SIDE_MAX), smaller(size.ws_col, SIDE_MAX));
	clearok(curscr, true);
}

int terminal_open(struct terminal *terminal, struct error *error)
{
	const char *type = getenv("TERM") ?: "";

	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
		return error_set(error, -ENOTTY,
				 "top needs a terminal for its input and output; " INSTEAD
				 ", or ssh -t");
	await_foreground();

	int r = take_signals(terminal);

	if (r < 0)
		return error_set(error, r, "cannot listen for signals: %s", strerror(-r));
	setlocale(LC_CTYPE, "");
	terminal->unicode = strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
	terminal->screen = start_curses();
	if (!terminal->screen)
		return error_set(error, -ENOTTY,
				 "this machine does not know the terminal TERM='%.64s'; try "
				 "TERM=xterm-256color, or " INSTEAD,
				 type);
	if (!tigetstr("cup"))
		return error_set(error, -ENOTTY,
				 "the terminal TERM='%.64s' cannot move its cursor; " INSTEAD,
				 type);

	terminal->coloured = start_colours();
	cbreak();
	noecho();
	curs_set(0);
	keypad(stdscr, true);
	nodelay(stdscr, true);
	set_escdelay(ESCAPE_DELAY_MS);
	typeahead(-1);
	adapt();
	return 0;
}

void terminal_close(struct terminal *terminal)
{
	if (terminal->screen) {
		endwin();
		delscreen(take_ptr(&terminal->screen));
	}
	close_fd(&terminal->signal_fd);
}

void terminal_prepare(const struct terminal *terminal, struct pollfd ret[TERMINAL_FD_COUNT])
{
	ret[0] = (struct pollfd){ .fd = STDIN_FILENO, .events = POLLIN };
	ret[1] = (struct pollfd){ .fd = terminal->signal_fd, .events = POLLIN };
}

/* While the shell has the terminal there is nothing to restore, so signals act by themselves. */
static void suspend(const struct terminal *terminal)
{
	sigset_t ours;

	endwin();
	sigprocmask(SIG_SETMASK, &terminal->caller_mask, &ours);
	signal_stop(SIGTSTP);
	await_foreground();
	sigprocmask(SIG_SETMASK, &ours, NULL);
}

int terminal_dispatch(struct terminal *terminal, const struct pollfd fds[TERMINAL_FD_COUNT])
{
	if (fds[0].revents & (POLLHUP | POLLERR | POLLNVAL))
		return SIGHUP;
	for (int signal; fds[1].revents && (signal = signals_read(terminal->signal_fd, NULL));) {
		if (signal_asks_to_end(signal))
			return signal;
		if (signal == SIGTSTP)
			suspend(terminal);
		/* After SIGSTOP, the shell has put back its own modes without our knowing. */
		if (signal == SIGCONT && !isendwin())
			reset_prog_mode();
		adapt();
	}
	return 0;
}

int terminal_read_key(void)
{
	static const int keys[][2] = {
		{ ERR, -EAGAIN },
		{ KEY_UP, PRESS_UP },
		{ KEY_DOWN, PRESS_DOWN },
		{ KEY_LEFT, PRESS_LEFT },
		{ KEY_RIGHT, PRESS_RIGHT },
		{ KEY_PPAGE, PRESS_PAGE_UP },
		{ KEY_NPAGE, PRESS_PAGE_DOWN },
		{ KEY_HOME, PRESS_HOME },
		{ KEY_END, PRESS_END },
		{ KEY_ENTER, PRESS_ENTER },
		{ KEY_BACKSPACE, PRESS_BACKSPACE },
		{ '\b', PRESS_BACKSPACE },
	};
	int key;

	do
		key = wgetch(stdscr);
	while (key == KEY_RESIZE);
	if (key == '\f')
		adapt();
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (keys[i][0] == key)
			return keys[i][1];
	return key <= UCHAR_MAX ? key : PRESS_OTHER;
}

void terminal_discard_keys(void)
{
	flushinp();
}

int terminal_start_frame(const struct terminal *terminal, struct canvas *canvas)
{
	canvas->unicode = terminal->unicode;
	return canvas_reset(canvas, getmaxx(stdscr), getmaxy(stdscr));
}

static void set_style(const struct terminal *terminal, unsigned int style)
{
	unsigned int ink = style & STYLE_INK;
	attr_t attributes = (ink == INK_FAINT ? A_DIM : 0) |
			    (style & STYLE_REVERSE ? A_REVERSE : 0) |
			    (style & STYLE_BOLD || ink == INK_ALARM ? A_BOLD : 0);

	wattr_set(stdscr, attributes, (short)(terminal->coloured ? ink : 0), NULL);
}

void terminal_show(const struct terminal *terminal, const struct canvas *canvas)
{
	werase(stdscr);
	for (int y = 0; y < canvas->height; y++) {
		for (int x = 0; x < canvas->width; x++) {
			const struct cell *cell = canvas_at(canvas, x, y);

			if (!*cell->glyph ||
			    (*cell->glyph == ' ' && !(cell->style & STYLE_REVERSE)))
				continue;
			set_style(terminal, cell->style);
			mvwaddstr(stdscr, y, x, cell->glyph);
		}
	}
	wrefresh(stdscr);
}
