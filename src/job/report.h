/* The end of a run: the file of --report, and the verdict in one line. */
#pragma once

#include "job/run.h"

/* A failure is said aloud and changes nothing else: the job's result matters more. */
void report_write(const struct run *run);

void report_say_verdict(const struct run *run);
