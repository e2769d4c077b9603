/*
 * A helper process that follows a tree with ptrace. It does nothing else, so that the tree is held
 * up only for an instant; and when it dies, the kernel lets the tree go on.
 */
#pragma once

#include "base/error.h"
#include "proc/notice.h"

/* For the process to be traced: lets the children of its parent attach, despite Yama. */
void tracer_invite(void);

/* Returns the descriptor of its notices, once it has attached to @target. It dies with us. */
int tracer_start(pid_t target, pid_t *ret_tracer);

/* Tries all that on a child, and explains a refusal. */
int tracer_check(struct error *error);

/* Returns 0, -EAGAIN, or -EPIPE once the tracer has gone. */
int tracer_read(int fd, struct notice *ret);
