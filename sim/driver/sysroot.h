/* The parts of /dev and /sys that belong to the GPUs, whoever is using them. */
#pragma once

#include "machine/node.h"
#include "machine/world.h"

int sysroot_build(int dir_fd, const struct machine *machine);

/* Brings the readings in sysfs and render nodes from what they were in @before to @after. */
int sysroot_update(int dir_fd, const struct machine *machine, const struct world *before,
		   const struct world *after);
