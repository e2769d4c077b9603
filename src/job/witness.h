/*
 * A signal to our whole process group looks the same as one to us alone, and the job has had the
 * first kind already. The witness is an idle member of the group: what it got too, everyone got.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct witness {
	pid_t pid;
	int fd;
	unsigned char question;
};

/* All signals must be blocked for @signals_fd. If it cannot start, it has seen nothing. */
void witness_start(struct witness *witness, int signals_fd);
void witness_dismiss(struct witness *witness);

/* Each signal that it saw is vouched for once. */
bool witness_saw(struct witness *witness, int signal);
