/* How a waiter brings what it knows of the others, and of the limits, up to date. */
#pragma once

#include "lock/queue.h"

/* Returns whether they have changed. A file that is spoilt while we wait costs us no place. */
int review_limits(struct queue *queue, struct error *error);

/* Reads the claims, and works out what we want and where we stand. */
int review_board(struct queue *queue, struct error *error);
