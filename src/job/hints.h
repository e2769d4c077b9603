/* What the bill of a run shows could be done better. None of it bears on the verdict. */
#pragma once

#include "job/record.h"

struct hint {
	const char *kind;
	struct gpu_set gpus;
	struct reading wasted_bytes;
	char message[512];
};

struct hints {
	struct hint items[2];
	size_t count;
};

struct hints hints_find(const struct record *record);
