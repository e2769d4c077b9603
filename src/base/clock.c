#include "base/clock.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

int64_t clock_read_ns(clockid_t clock)
{
	struct timespec now = { 0 };

	clock_gettime(clock, &now);
	return clock_from_timespec(now);
}

int64_t clock_after(int64_t delay_ns)
{
	int64_t now_ns = clock_now_ns();

	return delay_ns > NEVER - now_ns ? NEVER : now_ns + delay_ns;
}

int clock_poll(struct pollfd *fds, nfds_t count, int64_t deadline_ns)
{
	int64_t left_ns = later(deadline_ns - clock_now_ns(), 0);
	struct timespec timeout = { .tv_sec = left_ns / SEC, .tv_nsec = left_ns % SEC };

	for (nfds_t i = 0; i < count; i++)
		fds[i].revents = 0;

	int ready = ppoll(fds, count, deadline_ns == NEVER ? NULL : &timeout, NULL);

	return ready < 0 ? 0 : ready;
}

void clock_format(int64_t wall_ns, char ret[TIMESTAMP_MAX])
{
	time_t seconds = wall_ns / SEC;
	struct tm utc;
	size_t length = strftime(ret, TIMESTAMP_MAX, "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &utc));

	snprintf(ret + length, TIMESTAMP_MAX - length, ".%03dZ", (int)(wall_ns % SEC / MSEC));
}

int clock_parse(const char *timestamp, int64_t *ret_wall_ns)
{
	struct tm utc = { 0 };
	struct timespec time = { 0 };
	const char *rest = strptime(timestamp, "%Y-%m-%dT%H:%M:%S", &utc);

	if (!rest)
		return -EINVAL;
	if (*rest == '.')
		for (long unit_ns = SEC / 10; isdigit((unsigned char)*++rest); unit_ns /= 10)
			time.tv_nsec += (*rest - '0') * unit_ns;
	if (strcmp(rest, "Z") != 0)
		return -EINVAL;

	time.tv_sec = timegm(&utc);
	*ret_wall_ns = clock_from_timespec(time);
	return 0;
}
