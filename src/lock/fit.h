/* Which GPUs --model and --min-memory leave. No system calls. */
#pragma once

#include "lock/request.h"

/* Whether @name has every word of @wanted, or of one of its alternatives, which commas part. */
bool fit_name(const char *name, const char *wanted);

/* The size on the box of a card whose driver reports @total_bytes. */
uint64_t fit_sold_bytes(uint64_t total_bytes);

/* A GPU that gives no answer may yet turn out to fit, and is among them. */
struct gpu_set fit_gpus(const struct request *request, const struct snapshot *machine);

/* Adds "--model 'h100' and --min-memory 80.0 GiB", or nothing if neither is given. */
void fit_describe_wish(const struct request *request, struct text *text);

/* Adds "GPU 0-1: Tesla T4, 15.0 GiB; GPU 2: ...". */
void fit_describe_gpus(const struct snapshot *machine, struct gpu_set gpus, struct text *text);

static inline bool fit_identical(const struct gpu *a, const struct gpu *b)
{
	return strcmp(a->is.name, b->is.name) == 0 && a->total_bytes.value == b->total_bytes.value;
}
