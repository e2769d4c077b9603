/* Reading a capture, which anyone may have sent. */
#pragma once

#include "base/error.h"
#include "capture/format.h"

#define RECORDED_PATH_MAX 1024

/* After this, every path, link and name in it is safe to create, and all else is read leniently. */
int recording_load(const char *path, struct error *error, json_t **ret);
