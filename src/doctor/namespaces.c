/* Whether --private-shm and --fence work, by setting each up in a child. */
#include <errno.h>

#include "doctor/doctor.h"
#include "gpu/fence.h"
#include "proc/namespace.h"
#include "shm/private.h"

#define NO_FENCE "leave out --fence, and rely on the guard: gpudibs run --on-stray kill"

static void check_fence(struct checks *checks, const struct snapshot *machine)
{
	struct fence fence;
	struct error error;
	int r = fence_init(&fence, &error) ?: fence_plan_any(&fence, machine, &error);

	if (r == 0 && (r = fence_check(&fence, &error)) == 0)
		checks_add(checks, "fence", CHECK_PASS, NULL, "%s",
			   machine->gpu_count
				   ? "--fence can hide the GPUs outside a lease"
				   : "--fence can be set up, though there is no GPU to let in");
	else
		checks_add(checks, "fence", CHECK_WARN,
			   r == -ENOENT && fence_sees(&fence, "nvidiactl") &&
					   !fence_sees(&fence, "nvidia-uvm")
				   ? "nvidia-modprobe -u -c 0"
				   : NO_FENCE,
			   "%s", error.text);
}

void doctor_check_namespaces(struct checks *checks, const struct snapshot *machine)
{
	struct error error;
	int r = shm_check_private(0, &error);

	if (r == 0)
		checks_add(checks, "namespaces", CHECK_PASS, NULL,
			   "a job can have mounts of its own, as for --private-shm");
	else
		checks_add(checks, "namespaces", CHECK_WARN,
			   r == -ENOENT ? "sudo mkdir /dev/shm" : namespace_obstacle(r).remedy,
			   "%s", error.text);
	check_fence(checks, machine);
}
