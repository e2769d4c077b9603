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

/* What stands in place of an answer that never came. */
#define FATE_HANG "hang"
#define FATE_CRASH "crash"

static inline bool answer_has_fate(const json_t *answer)
{
	return json_object_get(answer, "fate");
}

/* Where a pid starts in the path of one of a capture's files, or NULL. */
static inline const char *capture_pid_in(const char *path)
{
	const char *kfd = strstr(path, "/kfd/proc/");

	return text_after(path, "proc/") ?: kfd ? kfd + strlen("/kfd/proc/") : NULL;
}
