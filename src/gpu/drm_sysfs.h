/* The files in a GPU's sysfs directory, which @dir_fd names. Any read fails during a reset. */
#pragma once

#include "base/quantity.h"

/* A directory of the GPUs' part of /sys, or a negative errno. */
int drm_sysfs_open(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Its hwmon/hwmonN, whatever N is today. */
int drm_sysfs_open_hwmon(int dir_fd);

/* The number in a file, in units of @unit. */
struct reading drm_sysfs_read(int dir_fd, const char *name, uint64_t unit);

/* The same from @name, or if the chip has no such file, from @other_name. */
struct reading drm_sysfs_read_either(int dir_fd, const char *name, const char *other_name,
				     uint64_t unit);

/* "cardN", its primary node; empty if it has none. */
struct label drm_sysfs_card(int dir_fd);

/* Whether it is putting a picture on a screen. */
bool drm_sysfs_drives_display(int dir_fd);

/* Whether it has been powered down for want of work. To read a sensor would wake it. */
bool drm_sysfs_is_asleep(int dir_fd);
