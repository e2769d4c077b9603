#include "capture/format.h"

pid_t capture_pid_in(const char *path)
{
	const char *kfd = strstr(path, "/kfd/proc/");
	const char *pid = kfd ? kfd + strlen("/kfd/proc/") : text_after(path, "proc/");

	return pid ? (pid_t)strtol(pid, NULL, 10) : 0;
}

size_t capture_depth_of(const char *path)
{
	for (size_t depth = 1;; depth++) {
		size_t length = strcspn(path, "/");

		if (length <= 2 && strspn(path, ".") >= length)
			return 0;
		if (!path[length])
			return depth;
		path += length + 1;
	}
}

/* It may climb first, and only as far as the root. Any link that it then meets is as safe. */
bool capture_link_stays_inside(const char *path, const char *target)
{
	size_t depth = capture_depth_of(path);

	for (const char *rest; (rest = text_after(target, "../")); target = rest)
		if (depth-- <= 1)
			return false;
	return strcmp(target, "..") == 0 ? depth > 1 : capture_depth_of(target) > 0;
}
