/* A finished attempt, as a line of the history. */
#pragma once

#include "job/record.h"
#include "lock/claim.h"
#include "lock/state.h"

/*
 * @kind is "run", "watch", "lease" or "guard", and @claim is as it was while it held its GPUs. Of
 * @command, which may be NULL, only the program's name is kept. A failure costs only the line.
 */
void chronicle_add(const struct state *state, const char *kind, const struct claim *claim,
		   struct record *record, char *const *command);
