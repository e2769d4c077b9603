/*
 * Users take turns. The line is one list by `order`, on which all releases and all boards agree,
 * and a waiter finds its own place in it. No system calls.
 */
#pragma once

#include "lock/board.h"

struct turn {
	int64_t order; /* Never later than the one that we have. */
	/* One that we may not pass and that has yet to move up itself, so that we can; or NULL. */
	const struct posting *laggard;
};

/*
 * What @own, a waiter of @uid's, is entitled to. It passes only a waiter that has more of its own
 * user's ahead of it than @own has, so that nobody's first is ever passed.
 */
struct turn turns_find(const struct board *board, const struct claim *own, uid_t uid);
