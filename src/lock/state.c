#include "lock/state.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>

#include "base/file.h"
#include "base/scoped.h"
#include "base/text.h"

/* Not /dev/shm, which logind empties at logout, nor /run/lock, which is often root's alone. */
#define DEFAULT_PATH "/var/tmp/gpudibs"
#define SHARED_MODE 01777
#define OPEN_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

int state_fail(const struct state *state, struct error *error, int code)
{
	const char *remedy = code == -ENOSPC || code == -EDQUOT ? "make room there"
			     : code == -EACCES ? "make it writable for everyone (chmod -R 1777)"
					       : "mend that";

	return error_set(error, code,
			 "cannot use the state directory %s: %s; %s, or have everyone who shares "
			 "these GPUs set " STATE_VARIABLE " to another",
			 state->path, strerror(-code), remedy);
}

/* Nobody may find it with the mode that our umask would give it. */
static int make_shared(int parent_fd, const char *name)
{
	char temporary[TEMPORARY_NAME_MAX];

	file_temporary_name(temporary);
	if (mkdirat(parent_fd, temporary, 0700) < 0)
		return -errno;

	scoped_fd int fd = openat(parent_fd, temporary, OPEN_FLAGS | O_NOFOLLOW);

	if (fd >= 0 && fchmod(fd, SHARED_MODE) == 0 &&
	    (renameat2(parent_fd, temporary, parent_fd, name, RENAME_NOREPLACE) == 0 ||
	     (errno == EINVAL && renameat(parent_fd, temporary, parent_fd, name) == 0)))
		return 0;

	int r = errno == EEXIST || errno == ENOTEMPTY ? 0 : -errno;

	unlinkat(parent_fd, temporary, AT_REMOVEDIR);
	return r;
}

static int open_shared(int parent_fd, const char *name, int flags)
{
	int fd = openat(parent_fd, name, flags);

	if (fd < 0 && errno == ENOENT) {
		int r = make_shared(parent_fd, name);

		if (r < 0)
			return r;
		fd = openat(parent_fd, name, flags);
	}
	if (fd < 0)
		return -errno;

	/* systemd-tmpfiles deletes old files even if they are locked, but spares such a directory.
	 */
	(void)flock(fd, LOCK_SH | LOCK_NB);
	return fd;
}

static int open_root(const char *path)
{
	char parent[PATH_MAX], name[PATH_MAX];

	text_set(parent, path);
	text_set(name, path);

	scoped_fd int parent_fd = open(dirname(parent), O_PATH | O_DIRECTORY | O_CLOEXEC);

	return parent_fd < 0 ? -errno : open_shared(parent_fd, basename(name), OPEN_FLAGS);
}

static struct state locate(void)
{
	const char *path = getenv(STATE_VARIABLE) ?: "";
	scoped_free char *here = *path && *path != '/' ? get_current_dir_name() : NULL;
	struct state state = STATE_CLOSED;

	text_format(state.path, "%s%s%s", here ?: "", here ? "/" : "", *path ? path : DEFAULT_PATH);
	return state;
}

int state_open(struct error *error, struct state *ret)
{
	scoped(state_close) struct state state = locate();
	int r = state.root_fd = open_root(state.path);

	if (r >= 0)
		r = state.gpus_fd = open_shared(state.root_fd, "gpus", OPEN_FLAGS | O_NOFOLLOW);
	if (r >= 0)
		r = state.claims_fd = open_shared(state.root_fd, "claims", OPEN_FLAGS | O_NOFOLLOW);
	if (r < 0)
		return state_fail(&state, error, r);

	*ret = state;
	state = STATE_CLOSED;
	return 0;
}

int state_open_to_read(struct error *error, struct state *ret)
{
	struct state state = locate();
	scoped_fd int root_fd = open(state.path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (root_fd >= 0)
		state.claims_fd = openat(root_fd, "claims", OPEN_FLAGS | O_NOFOLLOW);
	if (state.claims_fd < 0 && errno != ENOENT)
		return state_fail(&state, error, -errno);

	*ret = state;
	return 0;
}

void state_close(struct state *state)
{
	close_fd(&state->claims_fd);
	close_fd(&state->gpus_fd);
	close_fd(&state->root_fd);
}

bool state_intact(const struct state *state)
{
	return file_still_at(state->root_fd, AT_FDCWD, state->path) &&
	       file_still_at(state->gpus_fd, state->root_fd, "gpus") &&
	       file_still_at(state->claims_fd, state->root_fd, "claims");
}
