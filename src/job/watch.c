#include "job/watch.h"

#include "base/clock.h"
#include "job/sentry.h"
#include "proc/signals.h"

/* Before Linux 5.3 there is no descriptor to wait on. */
#define POLL_NS (100 * MSEC)

int watch_run(const struct run *run, int signals_fd)
{
	struct record *record = run->record;
	scoped_fd int job_fd = process_open(record->job);
	struct sentry sentry;
	int signal = 0;

	record->started_ns = clock_now_ns();
	record->started_wall_ns = clock_wall_ns();
	sentry_open(&sentry, run);
	sentry.claims = true;
	sentry_begin(&sentry, false);

	while (!signal && sentry_advance(&sentry)) {
		struct pollfd fds[] = { { signals_fd, POLLIN, 0 }, { job_fd, POLLIN, 0 } };
		bool polling = job_fd < 0 && !record->ended_ns;

		sentry_sleep(&sentry, fds, polling ? clock_after(POLL_NS) : NEVER);
		if ((polling || fds[1].revents) && !process_running(record->job)) {
			record->ended_ns = clock_now_ns();
			close_fd(&job_fd);
			ending_wake(&sentry.ending);
		}
		signal = fds[0].revents ? signals_read(signals_fd, NULL) : 0;
	}
	sentry_close(&sentry);
	return signal;
}
