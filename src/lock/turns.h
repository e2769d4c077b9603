/*
 * Users take turns. The line is one list by `order`, on which all releases and all boards agree,
 * and a waiter finds its own place in it. No system calls.
 */
#pragma once

#include "lock/board.h"

/*
 * The order that @own, a waiter of @uid's, is entitled to: never a later one than it has. It passes
 * only a waiter that has more of its own user's ahead of it than @own has, so that nobody's first
 * is ever passed.
 */
int64_t turns_order(const struct board *board, const struct claim *own, uid_t uid);
