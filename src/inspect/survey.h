/* The memory limit and the /dev/shm of a tree, as its first living process has them. */
#pragma once

#include "inspect/inspection.h"

void survey_memory(const struct subjects *subjects, struct memory_survey *ret);
void survey_shm(const struct subjects *subjects, int64_t deadline_ns, struct shm_survey *ret);
