/* A read-only copy of /dev, made of bind mounts, that lacks what a fence bars. */
#pragma once

#include "gpu/fence_nodes.h"

/* Puts it in place of the original. This process must have mounts of its own. */
int fence_mirror(const struct fence *fence, struct error *error);
