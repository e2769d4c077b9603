/* How full a /dev/shm is, and with what. */
#pragma once

#include "base/quantity.h"
#include "base/text.h"
#include "proc/holdings.h"
#include "proc/tree.h"

#define SHM_USERS_MAX 3
#define SHM_LOADER_REMEDY                                                                         \
	"It must hold workers x prefetch x batch: raise it (docker run --shm-size=8g), or lower " \
	"one of those"

struct shm_space {
	uint64_t size_bytes, used_bytes;
};

/* The /dev/shm that @pid sees; 0 means us. */
int shm_open_dir(pid_t pid);

/* Whether we are in a container that was given the host's, as its neighbours may have been. */
bool shm_is_borrowed(int dir_fd);

/* Fails with ENODATA if it has no limit. */
int shm_read_space(int dir_fd, struct shm_space *ret);

static inline uint64_t shm_room_bytes(struct shm_space space)
{
	return minus_or_zero(space.size_bytes, space.used_bytes);
}

/* A named file or directory; or, if @pid is set, a process, for its segments that have no name. */
struct shm_user {
	pid_t pid;
	uid_t uid;
	char name[64];
	uint64_t bytes;
};

struct shm_users {
	struct shm_user largest[SHM_USERS_MAX];
	size_t count;
	uint64_t unfilled_bytes; /* The most that one segment of those processes has yet to take. */
};

/* Among all named files, and @processes. */
void shm_find_users(int dir_fd, const struct process_list *processes, struct shm_users *ret);

/* Adds "pid 5121 (pt_data_worker) 48 MiB, cache.bin (web) 12 MiB". */
void shm_describe_users(const struct shm_users *users, struct text *text);
