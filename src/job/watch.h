/* Guarding a job that somebody else started, and that we neither adopt nor clean up after. */
#pragma once

#include "job/run.h"

/*
 * The record names the job, and the GPUs to guard; with none, they are those that the job uses.
 * Returns 0 when the job's whole tree has ended, or the signal from @signals_fd that cut it short.
 */
int watch_run(const struct run *run, int signals_fd);
