/* What the user has chosen to see, and what each key does to that. */
#pragma once

#include "cli/top/listing.h"
#include "cli/top/target.h"

/* Any other key is its byte. */
enum key {
	PRESS_TAB = '\t',
	PRESS_ENTER = '\n',
	PRESS_ESCAPE = 0x1b,
	PRESS_BACKSPACE = 0x7f,
	PRESS_UP = 0x100,
	PRESS_DOWN,
	PRESS_LEFT,
	PRESS_RIGHT,
	PRESS_PAGE_UP,
	PRESS_PAGE_DOWN,
	PRESS_HOME,
	PRESS_END,
	PRESS_OTHER,
};

enum mode {
	MODE_BROWSE,
	MODE_FILTER,
	MODE_DETAILS,
	MODE_SIGNAL,
	MODE_HELP,
	MODE_QUIT,
};

#define OFFERED_SIGNAL_COUNT 8
extern const int offered_signals[OFFERED_SIGNAL_COUNT];

struct view {
	const struct model *model;
	const char *host, *user;
	const char *trouble; /* Why the figures are stale. Empty if they are not. */
	int64_t interval_ns;

	enum mode mode;
	struct query query;
	struct listing listing;
	bool graphs_hidden;
	char message[160]; /* Shown until the next key. */

	/* The selection follows its row, and ends with it. The cursor then keeps the place. */
	bool selected;
	int cursor;
	struct row_key key;
	/* For each pane, the first row in sight and how many fit. Drawing sets them. */
	int scrolls[PANE_COUNT], pages[PANE_COUNT];

	struct target target;
	int signal_choice;
};

/* Has to follow each change of the model. */
int view_refresh(struct view *view);
int view_press(struct view *view, int key);
void view_clear(struct view *view);

/* Scrolls @pane so that the cursor is among its @page rows, and returns the first one's index. */
int view_scroll(struct view *view, enum pane pane, int page);

static inline const struct row *view_selection(const struct view *view)
{
	return view->selected ? &view->listing.rows[view->cursor] : NULL;
}
