#include "gpu/amd_sensors.h"

#include <string.h>

#include "base/file.h"
#include "base/scoped.h"
#include "gpu/drm_sysfs.h"

struct reading amd_parse_level_mhz(const char *levels)
{
	const char *star = strchr(levels, '*');
	const char *colon = star ? memrchr(levels, ':', (size_t)(star - levels)) : NULL;
	char *unit;

	if (!colon)
		return (struct reading){ 0 };

	uint64_t mhz = strtoull(colon + 1, &unit, 10);

	if (unit == colon + 1 || mhz > UINT32_MAX || !text_after_nocase(unit, "MHz") ||
	    memchr(colon, '\n', (size_t)(star - colon)))
		return (struct reading){ 0 };
	return reading_of(mhz);
}

static struct reading read_clock(int hwmon_fd, const char *sensor, int device_fd, const char *table)
{
	struct reading mhz = drm_sysfs_read(hwmon_fd, sensor, 1000000);
	char levels[1024];

	if (mhz.known || file_read(device_fd, table, levels, sizeof(levels)) < 0)
		return mhz;
	return amd_parse_level_mhz(levels);
}

struct sensors amd_sensors_read(int device_fd)
{
	scoped_fd int fd = drm_sysfs_open_hwmon(device_fd);

	return (struct sensors){
		.power_mw = drm_sysfs_read_either(fd, "power1_average", "power1_input", 1000),
		.power_limit_mw = drm_sysfs_read(fd, "power1_cap", 1000),
		/* At the edge of the die; an MI300 has only the junction's. */
		.temperature_c = drm_sysfs_read_either(fd, "temp1_input", "temp2_input", 1000),
		.core_mhz = read_clock(fd, "freq1_input", device_fd, "pp_dpm_sclk"),
		.memory_mhz = read_clock(fd, "freq2_input", device_fd, "pp_dpm_mclk"),
	};
}
