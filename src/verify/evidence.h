/* What was seen while a runtime ran, as plain data. judge.h says what it means. */
#pragma once

#include "verify/runtime.h"

/* Twice what counts as a token allocation on AMD. */
#define TRIAL_BYTES (64 * MIB)
/* So much more unaccounted memory than before is still taken for the driver's own. */
#define LEFT_OVER_MAX_BYTES (TRIAL_BYTES / 2)

enum mishap_kind {
	MISHAP_NONE,
	MISHAP_UNTRIED, /* There is no such library, or no process could be started. */
	MISHAP_REFUSED, /* A call returned an error. */
	MISHAP_CRASHED,
	MISHAP_HUNG,
};

struct mishap {
	enum mishap_kind kind;
	char text[640];
};

/* The devices that a runtime showed. */
struct sighting {
	struct mishap mishap;
	char library[PATH_MAX];
	char variables[320]; /* "NAME=value ...", as the probe had them. */
	unsigned int count;  /* It may exceed what @devices holds. */
	struct runtime_device devices[GPU_MAX];
};

/* Where the driver has listed the probe. */
struct presence {
	struct gpu_set listed;
	struct gpu_set blind; /* These gave no list of processes. */
	struct reading bytes[GPU_MAX];
};

/* The driver's view after the probe's end. */
struct aftermath {
	struct mishap mishap;
	struct presence presence;
	struct reading left_bytes[GPU_MAX]; /* Unaccounted for, beyond what was before. */
	bool crowded;			    /* Others use these GPUs, or may do so unseen. */
	int64_t waited_ns;
};

/* One mask's. A stage is tried only if those before it went well. */
struct evidence {
	struct gpu_list mask;
	struct sighting sighting;
	bool foreign_pids; /* The driver's pids are those of another namespace. */

	struct mishap pinning;
	struct presence pinned;

	struct mishap allocating;
	struct presence allocated;
	struct reading gained_bytes[GPU_MAX]; /* By the allocation that was meant for each. */

	struct aftermath aftermath;
};

enum edge_case {
	EDGE_NULL_RESULT,
	EDGE_BAD_FLAGS,
	EDGE_HUGE_SIZE,
	EDGE_ZERO_SIZE,
	EDGE_CASE_COUNT,
};

/* What the pinned allocator made of one. */
struct edge_answer {
	struct mishap mishap;
	int code;
	char code_name[80];
	bool gave_null;
	bool recovered; /* An ordinary allocation worked afterwards. */
};
