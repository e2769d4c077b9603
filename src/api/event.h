/* An event as the library hands it out. */
#pragma once

#include "job/event.h"

struct gpudibs_event {
	struct event event;
	char *json;
};

/* A copy whose times count from @started_ns, or NULL. */
struct gpudibs_event *event_box(const struct event *event, int64_t started_ns);
