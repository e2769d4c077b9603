#include "machine/sensor.h"

#include <errno.h>
#include <string.h>

#include "base/text.h"

static int choose(const char *kind, const char *const *names, int count, const char *name,
		  struct error *error)
{
	char buffer[256];
	struct text choices = TEXT(buffer);

	for (int i = 0; i < count; i++) {
		if (strcmp(name, names[i]) == 0)
			return i;
		text_separate(&choices, ", ");
		text_add(&choices, "%s", names[i]);
	}
	return error_set(error, -EINVAL, "there is no %s '%s'; choose from %s", kind, name, buffer);
}

int sensor_parse(const char *name, struct error *error)
{
	static const char *const names[SENSOR_COUNT] = {
		[SENSOR_USED_BYTES] = "memory_used_bytes",
		[SENSOR_UTIL_PERCENT] = "utilization",
		[SENSOR_POWER_MW] = "power_w",
		[SENSOR_POWER_LIMIT_MW] = "power_limit_w",
		[SENSOR_TEMPERATURE_C] = "temperature_c",
		[SENSOR_CORE_MHZ] = "core_clock_mhz",
		[SENSOR_MEMORY_MHZ] = "memory_clock_mhz",
		[SENSOR_THROTTLES] = "throttle_reasons",
		[SENSOR_ENERGY_MJ] = "energy_j",
		[SENSOR_GTT_USED_BYTES] = "gtt_used_bytes",
	};

	return choose("reading", names, SENSOR_COUNT, name, error);
}

int throttle_parse(const char *name, struct error *error)
{
	static const char *const names[THROTTLE_COUNT] = { "power", "thermal", "power_brake",
							   "hardware", "sync_boost" };

	return choose("throttle reason", names, THROTTLE_COUNT, name, error);
}
