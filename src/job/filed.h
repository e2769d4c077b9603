/* Reports as they were filed: reading one back, and one verdict for several. */
#pragma once

#include "base/error.h"
#include "base/json.h"
#include "job/record.h"

/* Takes "-" for standard input. A report of any release is accepted, and kept whole. */
int filed_read(const char *path, struct error *error, json_t **ret);

/* One that we do not know cannot be vouched for. */
enum verdict filed_verdict(const json_t *report);

/* The worse of two. Beside a run that was guarded, one that was not leaves a doubt. */
enum verdict verdict_join(enum verdict a, enum verdict b);
