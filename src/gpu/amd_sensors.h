/* amdgpu's sensors. Its reasons for throttling are in a binary record, which we do not read. */
#pragma once

#include "gpu/snapshot.h"

/* The present clock in the text of a pp_dpm_ file, whose line is like "1: 991Mhz *". */
struct reading amd_parse_level_mhz(const char *levels);

struct sensors amd_sensors_read(int device_fd);
