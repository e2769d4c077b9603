/* The namespaces in which gpudibs sees of this machine's processes what it saw of the captured. */
#pragma once

#include "base/error.h"
#include "base/json.h"

struct spaces {
	bool mounts; /* Fdinfo can be mounted. */
	bool pids; /* Our next child is the first process of a namespace, which needs its /proc. */
};

/* Does without those that this user cannot have, if that is safe, and says so unless @quiet. */
int spaces_enter(const json_t *capture, bool quiet, struct error *error, struct spaces *ret);

int spaces_mount_proc(void);
