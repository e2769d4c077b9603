/* What the writer and the reader of a capture agree on. docs/capture.md describes the file. */
#pragma once

#include <string.h>

#include "base/json.h"
#include "base/text.h"

#define CAPTURE_FORMAT "gpudibs-capture"
#define CAPTURE_VERSION 1
#define CAPTURE_MAX_BYTES (16 * MIB)
#define CAPTURE_PROCESS_MAX 4096U
#define CAPTURE_DESCRIPTOR_MAX 512U
#define CAPTURE_CLAIM_MAX 4096U
#define CAPTURE_NODE_NAME_MAX 16U

/* No kernel hands out this pid, or a higher one. */
#define KERNEL_PID_LIMIT (1U << 22)

/* What stands in place of an answer that never came. */
#define FATE_HANG "hang"
#define FATE_CRASH "crash"

static inline bool answer_has_fate(const json_t *answer)
{
	return json_object_get(answer, "fate");
}

/* The pid in the path of one of a capture's files, or 0. */
pid_t capture_pid_in(const char *path);

/* How many names @path has; 0 if one is empty, "." or "..". */
size_t capture_depth_of(const char *path);

/* Whether a link at @path to @target is one that a capture may hold. */
bool capture_link_stays_inside(const char *path, const char *target);
