/* /sys/class/kfd/kfd/proc/PID, which comes and goes whole. */
#pragma once

#include "machine/world.h"

/* The number under which KFD lists @client, or 0. Graphics does not go through KFD. */
unsigned int kfd_listed_pid(const struct world *world, const struct machine *machine,
			    const struct client *client);

int kfd_add_process(int dir_fd, const struct machine *machine, const struct demand *demand,
		    unsigned int pid);
/* In place, as a reader may be at it. Queues are only ever added. */
int kfd_change_process(int dir_fd, const struct machine *machine, const struct demand *before,
		       const struct demand *after, unsigned int pid);
void kfd_remove_process(int dir_fd, unsigned int pid);
