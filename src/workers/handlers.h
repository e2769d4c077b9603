/* What a worker does at SIGSEGV, SIGBUS and SIGTERM. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* With @resume, an earlier handler gets each fault first, and may recover from it. */
int handlers_install(bool resume);

/* Takes SIGTERM from @pid as from the parent, or with 0 from the parent alone. */
void handlers_set_parent(pid_t pid);
