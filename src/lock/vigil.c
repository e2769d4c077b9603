#include "lock/vigil.h"

#include "base/scoped.h"
#include "lock/line.h"

bool vigil_begin(struct vigil *vigil, const struct state *state, const struct board *board,
		 const struct claim *own, struct gpu_set gpus)
{
	const struct posting *followed[GPU_MAX];
	size_t count = 0;

	vigil_end(vigil);
	vigil->waiters_only = true;
	gpu_set_foreach(gpu, gpus) {
		const struct posting *blocker = line_blocker(board, own, gpu);
		size_t at = 0;

		vigil->waiters_only &= blocker && blocker->claim.state == CLAIM_WAITING;
		while (at < count && followed[at] != blocker)
			at++;
		if (!blocker || !blocker->pulse_inode || at < count)
			continue;

		int fd = board_follow(state, blocker);

		if (fd < 0)
			return false;
		followed[count++] = blocker;
		vigil->fds[vigil->count++] = (struct pollfd){ fd, POLLIN, 0 };
	}
	return true;
}

void vigil_end(struct vigil *vigil)
{
	while (vigil->count)
		close_fd(&vigil->fds[--vigil->count].fd);
}

bool vigil_is_in_vain(const struct vigil *vigil)
{
	for (size_t i = 0; vigil->waiters_only && i < vigil->count; i++)
		if (!board_is_lively(vigil->fds[i].fd))
			return true;
	return false;
}
