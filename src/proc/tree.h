/* Who descends from whom. */
#pragma once

#include <stddef.h>

#include "proc/process.h"

struct process_list {
	struct process_ref *refs;
	size_t count;
};

int process_list_add(struct process_list *list, struct process_ref ref);
bool process_list_has(const struct process_list *list, struct process_ref ref);
void process_list_clear(struct process_list *list);

/* @process, its parent and so on, as far up as /proc shows them. */
int tree_lineage(const struct process *process, struct process_list *ret);

/* The same, but ancestors that are in @known, a lineage of this moment, are not read again. */
int tree_lineage_beside(const struct process *process, const struct process_list *known,
			struct process_list *ret);

bool tree_is_below_us(const struct process *process);

/*
 * Calls @visit for the descendants of @root, parents first, and goes below one only if it returns
 * true. A process that is born or re-parented meanwhile may be missed: walk again to be sure.
 */
int tree_walk(pid_t root, bool (*visit)(const struct process *process, void *data), void *data);
