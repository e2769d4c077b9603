/* What can be learnt of a worker's death, from the sources that a run would try. */
#include "base/scoped.h"
#include "doctor/doctor.h"
#include "proc/connector.h"
#include "proc/oom.h"
#include "proc/remains.h"
#include "proc/tracer.h"

static void check_exit_status(struct checks *checks)
{
	static const char *const yields[] = {
		[EXITS_FROM_CHILDREN] = "only orphans' statuses are sure to be known",
		[EXITS_FROM_ZOMBIES] = "a worker's status is known only if we read it before its "
				       "parent does",
		[EXITS_FROM_PIDFDS] =
			"the status of each worker that lives long enough to be found",
		[EXITS_FROM_CONNECTOR] = "the status of every worker",
	};
	scoped(connector_close) int fd = connector_open();
	enum exit_source source = fd >= 0 ? EXITS_FROM_CONNECTOR : remains_probe();
	bool enough = source >= EXITS_FROM_PIDFDS;

	checks_add(checks, "exit-status", enough ? CHECK_PASS : CHECK_WARN,
		   enough ? NULL : "gpudibs run --trace", "%s: %s", exit_source_name(source),
		   yields[source]);
}

static void check_trace(struct checks *checks)
{
	struct error error;

	if (tracer_check(&error) < 0)
		checks_add(checks, "trace", CHECK_WARN,
			   "sudo sysctl kernel.yama.ptrace_scope=1, or docker run "
			   "--cap-add=SYS_PTRACE; and leave any debugger",
			   "%s", error.text);
	else
		checks_add(checks, "trace", CHECK_PASS, NULL, "--trace can follow a job");
}

static void check_oom(struct checks *checks)
{
	scoped(oom_close) struct oom_watch watch;

	oom_open(&watch);
	if (watch.log_fd >= 0)
		checks_add(checks, "oom-evidence", CHECK_PASS, NULL,
			   "confirmed: the kernel's log names each victim");
	else if (watch.group.count.known)
		checks_add(checks, "oom-evidence", CHECK_PASS, NULL,
			   "likely: our cgroup counts its OOM kills; the kernel's log, which would "
			   "confirm them, is not for us");
	else
		checks_add(checks, "oom-evidence", CHECK_WARN,
			   process_in_container() ? "mount the container's cgroup on /sys/fs/cgroup"
						  : "sudo sysctl kernel.dmesg_restrict=0",
			   "%s",
			   watch.machine.count.known
				   ? "possible: only the whole machine's count of OOM kills can be "
				     "read"
				   : "none: an OOM kill looks like any other SIGKILL");
}

void doctor_check_deaths(struct checks *checks)
{
	check_exit_status(checks);
	check_trace(checks);
	check_oom(checks);
}
