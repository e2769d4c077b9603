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

/* Returns -1 where there is none, which a runtime takes in its stride. */
int node_open(int dir_fd, struct node node);
