/* What the drivers say on this machine, as a file to replay elsewhere. See docs/capture.md. */
#pragma once

#include "base/error.h"

/*
 * Asks the drivers in child processes, so that a hang or a crash is recorded like any answer.
 * Fails before that if @path cannot be written. "-" is standard output.
 */
int capture_write(const char *path, struct error *error);
