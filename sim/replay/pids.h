/* What a captured pid is called here. It is never the pid of a process that is not a stand-in. */
#pragma once

#include "capture/format.h"

/* In the machine's directory: the pids of the stand-ins by captured pid, and NVML's answers. */
#define PIDS_FILE "pids.json"
#define NVML_FILE "nvml.json"

#define ABSENT_PID_BASE 10000000U

/* 0 if it has none. */
static inline unsigned int pids_stand_in(const json_t *pids, unsigned int captured)
{
	char key[16];

	text_format(key, "%u", captured);
	return (unsigned int)json_get_count(pids, key, KERNEL_PID_LIMIT);
}

/* With no stand-in, 4242 becomes 10004242, which no kernel hands out. */
static inline unsigned int pids_translate(const json_t *pids, unsigned int captured)
{
	if (captured == 0 || captured >= KERNEL_PID_LIMIT)
		return captured;
	return pids_stand_in(pids, captured) ?: ABSENT_PID_BASE + captured;
}
