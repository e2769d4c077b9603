#include <errno.h>
#include <gpudibs.h>

#include "mutex/mutex.h"

int gpudibs_mutex_open(const char *name, unsigned int flags, struct gpudibs_mutex **ret)
{
	struct error ignored;

	return name && ret ? mutex_open(name, flags, &ignored, ret) : -EINVAL;
}

int gpudibs_mutex_lock(struct gpudibs_mutex *mutex, int64_t timeout_ns)
{
	return mutex ? mutex_lock(mutex, timeout_ns) : -EINVAL;
}

int gpudibs_mutex_unlock(struct gpudibs_mutex *mutex)
{
	return mutex ? mutex_unlock(mutex) : -EINVAL;
}

void gpudibs_mutex_close(struct gpudibs_mutex *mutex)
{
	mutex_close(&mutex);
}
