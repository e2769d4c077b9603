/* The event of a share's job that is above its budget. */
#pragma once

#include "job/event.h"
#include "lock/share.h"

/* A stray if @lease is our own, and an intruder if it is a fellow's. It names the largest process.
 */
struct event overdraft_event(const struct scene *scene, enum event_kind kind,
			     const struct claim *lease, const struct spending *spending);
