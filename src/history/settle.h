/* What the lines about a reservation come to, for it and for the runs that drew from it. */
#pragma once

#include "history/history.h"

/* Whether @entry can bear on the window of @history. */
bool settle_needs(const struct history *history, const struct entry *entry);

/* Leaves the entries as history_read() promises them. */
void settle(struct history *history);
