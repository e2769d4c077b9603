#include "api/call.h"

#include <string.h>

bool flag_await(int fd, int64_t deadline_ns)
{
	struct pollfd flag = { fd, POLLIN, 0 };

	while (clock_poll(&flag, 1, deadline_ns) <= 0)
		if (clock_now_ns() >= deadline_ns)
			return false;
	return true;
}

int failure_inherited(const char *object)
{
	return failure_set(-ECHILD,
			   "this %s belongs to the process that this one was forked from; make "
			   "a new one here",
			   object);
}

int failure_to_start(const char *object, int code)
{
	return failure_set(code, "cannot start a %s: %s; see ulimit -n and ulimit -u", object,
			   strerror(-code));
}
