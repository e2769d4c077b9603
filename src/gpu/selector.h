/* The GPUs that a user names: indices, ranges, UUIDs or their prefixes, ids, PCI addresses. */
#pragma once

#include "base/error.h"
#include "gpu/snapshot.h"

/* Resolves a comma-separated @list, keeping its order. */
int selector_resolve(const struct snapshot *snapshot, const char *list, struct error *error,
		     struct gpu_list *ret);

/* Whether one @item of such a list could name a GPU of some machine. */
bool selector_is_well_formed(const char *item);

/* All that one @item fits, which may be none. */
struct gpu_set selector_match(const struct snapshot *snapshot, const char *item);
