/* What a thread waits for, judged from its state, its wait channel and its system call. */
#pragma once

#include <stdbool.h>

enum wait_kind {
	WAIT_UNKNOWN,
	WAIT_NOTHING,
	WAIT_LOCK,
	WAIT_FILE_LOCK,
	WAIT_PIPE_READ,
	WAIT_PIPE_WRITE,
	WAIT_PIPE_OPEN,
	WAIT_SOCKET,
	WAIT_TERMINAL,
	WAIT_CHILD,
	WAIT_TIMER,
	WAIT_SIGNAL,
	WAIT_EVENTS,
	WAIT_DISK,
	WAIT_NETWORK_FS,
	WAIT_MEMORY,
	WAIT_GPU,
	WAIT_THAW,
	WAIT_KERNEL,
	WAIT_CONTINUE,
	WAIT_DEBUGGER,
	WAIT_PARENT,
};

/* A string that could not be read is empty. */
struct wait_clues {
	char state;	  /* As in /proc/PID/stat. */
	char channel[64]; /* The kernel function that it sleeps in. */
	bool in_call;	  /* Yama hides the call from all but a process's ancestors. */
	long call;
	unsigned long long arguments[2];
	char file[128]; /* What waiting_descriptor() leads to. */
};

/* Takes the call from a line of /proc/PID/syscall. */
void waiting_parse_call(const char *line, struct wait_clues *clues);

/* The descriptor that the call works on, or -1. */
int waiting_descriptor(const struct wait_clues *clues);

enum wait_kind waiting_judge(const struct wait_clues *clues);

const char *waiting_name(enum wait_kind kind);	 /* pipe_read; NULL if unknown */
const char *waiting_phrase(enum wait_kind kind); /* input on a pipe */
