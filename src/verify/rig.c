#include "verify/rig.h"

#include <errno.h>

#include "base/clock.h"
#include "lock/pulse.h"

#define BEAT_NS SEC

static void tend_lease(struct rig *rig)
{
	if (clock_now_ns() < rig->beat_ns)
		return;
	rig->beat_ns = clock_after(BEAT_NS);
	if (rig->lease->pulse_fd < 0)
		return;
	if (!lease_intact(rig->lease))
		(void)lease_mend(rig->lease);
	pulse_beat(rig->lease->pulse_fd);
}

int rig_wait(struct rig *rig, int fd, int64_t deadline_ns)
{
	for (;;) {
		struct pollfd fds[] = { { rig->signals_fd, POLLIN, 0 }, { fd, POLLIN, 0 } };
		/* Read first: had we been stopped past the deadline, the answer might be there. */
		bool last = clock_now_ns() >= deadline_ns;

		tend_lease(rig);
		clock_poll(fds, 2, earlier(deadline_ns, rig->beat_ns));
		if (fds[0].revents)
			return -EINTR;
		if (fds[1].revents)
			return 0;
		if (last)
			return -ETIMEDOUT;
	}
}

const struct snapshot *rig_look(struct rig *rig)
{
	struct error ignored;
	int r = -EAGAIN;

	if (rig_interrupted(rig))
		return NULL;
	sampler_ask(rig->sampler, rig->watched, rig->watched, 0, false);
	while (r == -EAGAIN) {
		struct pollfd answer;
		int64_t deadline_ns = sampler_prepare(rig->sampler, &answer);

		if (rig_wait(rig, answer.fd, deadline_ns) == -EINTR)
			return NULL;
		r = sampler_collect(rig->sampler, &ignored);
	}
	return r < 0 ? NULL : sampler_snapshot(rig->sampler);
}

bool rig_interrupted(const struct rig *rig)
{
	return poll(&(struct pollfd){ .fd = rig->signals_fd, .events = POLLIN }, 1, 0) > 0;
}
