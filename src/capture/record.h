/* The parts of a capture, each taken as an interview. Nothing in their answers is masked yet. */
#pragma once

#include "capture/interview.h"

/* Which of NVML's symbols there are, if there is a library; and what each call gives. */
interviewer record_symbols, record_calls;

/* Sysfs, the device nodes and DRM's fdinfo, by path. */
interviewer record_files;

/* Once more, those among the files in @data that hold counters. */
interviewer record_counters;
bool record_is_counter(const char *path, const json_t *file);

/* "drm", on a machine with GPUs that are read through fdinfo. */
interviewer record_drm;

/* "claims": the live ones. */
interviewer record_claims;

/* By pid, each process that the capture in @data mentions and that /proc shows. */
interviewer record_processes;

/* The distance between the @count entries that a driver wrote to zeroed memory. */
size_t record_entry_size(const unsigned char *entries, size_t bytes, size_t count, size_t expected);
