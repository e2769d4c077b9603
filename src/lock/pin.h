/* A request from a process whose runtime has started, which no new mask can move to other GPUs. */
#pragma once

#include "lock/request.h"

struct foothold {
	struct gpu_list visible; /* To the runtime, in its order. */
	struct gpu_set used;	 /* Where the driver lists the process. */
	bool masked;		 /* The environment's mask names just the visible ones. */
};

/* That of this process. False if no runtime that @request could mean has started in it. */
bool foothold_find(const struct request *request, const struct snapshot *machine,
		   struct foothold *ret);

/* The GPUs that meet @request where the process already stands, or -EALREADY. No system calls. */
int request_pin(const struct request *request, const struct snapshot *machine,
		const struct foothold *foothold, struct error *error, struct gpu_list *ret);
