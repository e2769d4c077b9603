#include <gpudibs.h>
#include <string.h>

#include "api/failure.h"
#include "shm/estate.h"
#include "shm/names.h"
#include "workers/handlers.h"

int gpudibs_worker_install_handlers(unsigned int flags)
{
	if (flags & ~GPUDIBS_WORKER_RESUME_FAULTS)
		return failure_set(-EINVAL, "%s() has no flags %#x", __func__, flags);

	int r = handlers_install(flags);

	return r < 0 ? failure_set(r, "cannot install a worker's handlers: %s", strerror(-r)) : 0;
}

int gpudibs_worker_set_parent(pid_t pid)
{
	if (pid < 0)
		return failure_set(-EINVAL, "%d is not a pid", pid);
	handlers_set_parent(pid);
	return 0;
}

int gpudibs_worker_register_segment(const char *name)
{
	struct error error;

	if (!name)
		return failure_null();

	int r = shm_check_name(&name, &error);

	if (r < 0)
		return failure_pass(r, &error);
	return estate_add_name(name) < 0 ? failure_memory() : 0;
}

int gpudibs_worker_unregister_segment(const char *name)
{
	struct error error;

	if (!name)
		return failure_null();

	int r = shm_check_name(&name, &error);

	if (r < 0)
		return failure_pass(r, &error);
	return estate_remove_name(name) < 0
		       ? failure_set(-ENOENT, "this process has not registered the segment %s",
				     name)
		       : 0;
}
