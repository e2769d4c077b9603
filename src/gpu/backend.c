#include "gpu/backend.h"

#include <errno.h>
#include <stdlib.h>
#include <strings.h>

const struct backend_ops *const backends[VENDOR_COUNT] = { &nvidia_backend, &amd_backend };

int backend_find(const char *name)
{
	for (unsigned int vendor = 0; vendor < VENDOR_COUNT; vendor++)
		if (strcasecmp(backends[vendor]->name, name) == 0)
			return (int)vendor;
	return -ENOENT;
}

const char *backend_sysroot(void)
{
	return getenv("GPUDIBS_SYSROOT") ?: "";
}
