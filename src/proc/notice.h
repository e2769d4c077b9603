/* News of a process, from the kernel's connector or from our tracer. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* The memory access that raised a signal. */
struct fault {
	int signal; /* 0 if there was none, or it was not seen. */
	uint64_t address;
	char path[128]; /* For SIGBUS, the mapped file. */
	bool full;	/* Its file system had no room at that instant. */
};

enum notice_kind {
	NOTICE_BIRTH,
	NOTICE_NAME, /* Empty after an exec, whose name has to be looked up. */
	NOTICE_END,  /* From the connector, that of its first thread. */
	NOTICE_THREAD_FAILURE,
	NOTICE_GAP,   /* Some were lost. */
	NOTICE_NOISE, /* Most news of threads, which tells only that their process is astir. */
};

struct notice {
	enum notice_kind kind;
	int64_t at_ns;
	pid_t pid, parent;
	int status;
	char name[16];
	struct fault fault;
};
