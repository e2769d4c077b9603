/* Adding to the caller's own history. It takes no lock, and a failure costs only the line. */
#pragma once

#include "history/entry.h"
#include "lock/state.h"

int history_append(const struct state *state, const struct entry *entry);

/*
 * Nobody is there when a reservation expires, so it is recorded when it is made, and again whenever
 * its end moves. The last line counts. Only its owner may call this.
 */
int history_append_reservation(const struct state *state, const struct claim *claim,
			       const struct snapshot *machine, int64_t waited_ns);
