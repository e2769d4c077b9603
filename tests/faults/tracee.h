/* A process that is stopped at the start of a system call, on x86-64. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define SUBJECT_MAX 256

struct tracee {
	pid_t pid;
	long number;
	uint64_t arguments[4], stack;
	bool entering; /* The call is yet to be made. */
};

/* False if it has been killed meanwhile. */
bool tracee_read(pid_t pid, struct tracee *ret);

/* The call is not made, and returns -@code. */
void tracee_fail(const struct tracee *tracee, int code);

void tracee_read_string(const struct tracee *tracee, uint64_t address, char ret[SUBJECT_MAX]);

/* What a descriptor leads to: a path, or something like "pipe:[7]". */
void tracee_read_fd(const struct tracee *tracee, uint64_t fd, char ret[SUBJECT_MAX]);

/* Whether a descriptor lacks O_NONBLOCK. */
bool tracee_fd_blocks(const struct tracee *tracee, uint64_t fd);

/* Whether @pid runs the program of that file name. */
bool tracee_runs(pid_t pid, const char *name);

/* Whether the simulator's NVML, rather than the program, called into the C library. */
bool tracee_is_in_driver(const struct tracee *tracee);
