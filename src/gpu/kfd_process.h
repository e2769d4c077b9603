/* /sys/class/kfd/kfd/proc: every user's compute processes, under the host's pids. */
#pragma once

#include <sys/types.h>

#include "gpu/kfd_topology.h"
#include "gpu/set.h"

struct kfd_process {
	pid_t pid;
	struct gpu_set queues; /* By place among the nodes. */
};

/* In order of pid. Zeroed, it is empty. */
struct kfd_processes {
	struct kfd_process *all;
	size_t count;
	bool known;
};

void kfd_processes_read(struct kfd_processes *processes, int kfd_fd, const struct kfd_node *nodes,
			size_t node_count);

bool kfd_processes_have(const struct kfd_processes *processes, pid_t pid);

/* What @pid has allocated on @node alone. Unknown if it has just gone. */
struct reading kfd_process_bytes(int kfd_fd, pid_t pid, const struct kfd_node *node);
