#include "shm/private.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

#include "base/text.h"
#include "proc/holdings.h"
#include "proc/namespace.h"

static int mount_private(uint64_t size_bytes)
{
	char buffer[64];
	struct text options = TEXT(buffer);
	int r = namespace_enter();

	if (r < 0)
		return r;
	text_add(&options, "mode=1777");
	if (size_bytes)
		text_add(&options, ",size=%" PRIu64, size_bytes);
	return mount("tmpfs", SHM_PATH, "tmpfs", MS_NOSUID | MS_NODEV, buffer) < 0 ? -errno : 0;
}

int shm_make_private(uint64_t size_bytes, struct error *error)
{
	int r = mount_private(size_bytes);

	if (r == 0)
		return 0;
	return error_set(error, r,
			 "--private-shm: cannot give the job a " SHM_PATH " of its own (%s): %s. "
			 "Have that changed, or leave the option out: the job's segments are then "
			 "removed one by one",
			 strerror(-r),
			 access(SHM_PATH, F_OK) < 0 ? "there is no " SHM_PATH " to mount it on"
						    : namespace_obstacle(r).cause);
}

static int try_private(const void *size_bytes, struct error *error)
{
	return shm_make_private(*(const uint64_t *)size_bytes, error);
}

int shm_check_private(uint64_t size_bytes, struct error *error)
{
	return namespace_try(try_private, &size_bytes, error);
}
