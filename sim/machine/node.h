/* Device nodes: plain files, which raise the same inotify events and show in /proc/PID/fd. */
#pragma once

#include "machine/machine.h"

/* The directory, within the machine's, that holds sys/ and dev/. */
#define SYSROOT "root"

/* Relative to the machine's directory. Returned by value, to stand in an argument list. */
struct node {
	char path[48];
};

struct node node_of_gpu(const struct gpu *gpu);
struct node node_of_driver(enum vendor vendor);

/* The minor of the capability node of a MIG instance, and of the GPU instance that it lies in. */
unsigned int node_cap_minor(const struct gpu *instance, bool of_gpu_instance);
struct node node_of_cap(unsigned int minor);

/* The GPUs whose nodes this process does not find, as in a container: runtimes skip them. */
uint64_t node_absent_gpus(int dir_fd, const struct machine *machine);

/* Returns -1 where there is none, which a runtime takes in its stride. */
int node_open(int dir_fd, struct node node);
