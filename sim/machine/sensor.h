/* What can be read from a GPU. The names are those of `gpudibs status --json`. */
#pragma once

#include "base/error.h"

enum sensor {
	SENSOR_USED_BYTES,
	SENSOR_UTIL_PERCENT,
	SENSOR_POWER_MW,
	SENSOR_POWER_LIMIT_MW,
	SENSOR_TEMPERATURE_C,
	SENSOR_CORE_MHZ,
	SENSOR_MEMORY_MHZ,
	SENSOR_THROTTLES,
	SENSOR_ENERGY_MJ,
	SENSOR_GTT_USED_BYTES,
	SENSOR_COUNT,
};

#define SENSOR_BIT(sensor) (1U << (sensor))
/* All but memory, which the driver knows without asking the chip. */
#define SENSORS_ON_CHIP                                                 \
	(SENSOR_BIT(SENSOR_COUNT) - 1 - SENSOR_BIT(SENSOR_USED_BYTES) - \
	 SENSOR_BIT(SENSOR_GTT_USED_BYTES))

/* The bits of SENSOR_THROTTLES. */
enum throttle {
	THROTTLE_POWER,
	THROTTLE_THERMAL,
	THROTTLE_POWER_BRAKE,
	THROTTLE_HARDWARE,
	THROTTLE_SYNC_BOOST,
	THROTTLE_COUNT,
};

/* Each returns the member of its enum, or -EINVAL. */
int sensor_parse(const char *name, struct error *error);
int throttle_parse(const char *name, struct error *error);
