/* Ending the job's container through its engine, and telling when it has gone. */
#pragma once

#include "job/container.h"

/*
 * Sees to it that the container gets @signal, unless that is 0. It counts as gone only on evidence
 * from @since_ns or later, by when nothing was left to start it. Never waits, so call it often.
 */
enum container_state farewell_advance(struct container *container, int signal, int64_t since_ns);
