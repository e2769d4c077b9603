/* The exit status of a process that is somebody else's child, from what the kernel keeps of it. */
#pragma once

#include "proc/process.h"

/* From its zombie, which goes as soon as the parent waits. */
int remains_read_zombie(struct process_ref ref, struct process *ret, int *ret_status);

/* From a pidfd, once the parent has waited. Kernels before about 6.15 keep nothing there. */
int remains_read_pidfd(int pidfd, int *ret_status);

enum exit_source {
	EXITS_FROM_CHILDREN, /* Only of orphans, and of zombies that lie about for long. */
	EXITS_FROM_ZOMBIES,
	EXITS_FROM_PIDFDS,
	EXITS_FROM_CONNECTOR,
	EXITS_FROM_TRACE,
};

/* The best of the first three, found by trying them on a child. */
enum exit_source remains_probe(void);

const char *exit_source_name(enum exit_source source);
