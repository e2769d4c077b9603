/*
 * Cancelling a waiter, by a word down its own pipe. The kernel lets only its owner and root write
 * there, and no pid is involved.
 */
#pragma once

#include "lock/lease.h"

/* Fails with ESTALE if it no longer waits, and with EPROTO if it is too old to listen. */
int cancel_waiter(const struct state *state, const struct posting *posting);

/* Returns -ECANCELED, having released @lease, if somebody has cancelled it; else 0. */
int cancel_heed(struct lease *lease, struct error *error);
