/* One line on the terminal of standard error, redrawn in place. */
#pragma once

#include <stdbool.h>

/* Zeroed, it shows nothing. */
struct ticker {
	char shown[2048];
};

/* Whether that is a terminal that can erase a line, and we are not in its background. */
bool ticker_is_possible(void);

/* Whether @message would be shown whole. */
bool ticker_fits(const char *message);

/* Neither waits for a terminal that is paused. */
void ticker_show(struct ticker *ticker, const char *message);
void ticker_clear(struct ticker *ticker);
