#include "lock/reservation_idle.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/scoped.h"
#include "lock/logbook.h"
#include "lock/reservation.h"

#define MAGIC "GDIDLE\0\1"
/* A looker that was held up has seen nothing of the present. */
#define FRESH_NS (2 * SEC)

/* Each field is written by itself, so that no looker can undo an ending. */
struct idle_record {
	char magic[8];
	int64_t unused_since_ns; /* 0 if the last look found it in use. */
	int64_t ended;
};

enum use {
	USE_NONE,
	USE_UNKNOWN,
	USE_SEEN,
};

int idle_start(int dir_fd, const char *id)
{
	struct idle_record record = { .unused_since_ns = reservation_clock_ns() };

	memcpy(record.magic, MAGIC, sizeof(record.magic));
	return file_publish_bytes(dir_fd, board_files(id).idle, &record, sizeof(record), 0666);
}

/* Even root writes only to a file that is the owner's, is open to all, and has no other name. */
static int open_record(int dir_fd, const struct posting *posting, int access,
		       struct idle_record *ret)
{
	struct stat file;
	scoped_fd int fd = file_open_untrusted(dir_fd, board_files(posting->claim.id).idle, access,
					       S_IFREG, &file);

	if (fd < 0)
		return fd;
	if (file.st_uid != posting->uid || file.st_nlink != 1 || !(file.st_mode & S_IWOTH) ||
	    pread(fd, ret, sizeof(*ret), 0) != sizeof(*ret) ||
	    memcmp(ret->magic, MAGIC, sizeof(ret->magic)) != 0)
		return -EBADMSG;
	return take_fd(&fd);
}

static bool put(int fd, size_t offset, int64_t value)
{
	return pwrite(fd, &value, sizeof(value), (off_t)offset) == sizeof(value);
}

static bool put_unused_since(int fd, int64_t since_ns)
{
	return put(fd, offsetof(struct idle_record, unused_since_ns), since_ns);
}

int idle_restart(int dir_fd, const struct posting *posting)
{
	struct idle_record record = { 0 };
	scoped_fd int fd = open_record(dir_fd, posting, O_RDWR, &record);

	if (fd < 0)
		return idle_start(dir_fd, posting->claim.id);
	if (record.ended)
		return -ESTALE;
	return !record.unused_since_ns || put_unused_since(fd, reservation_clock_ns()) ? 0 : -errno;
}

bool idle_has_ended(int dir_fd, const struct posting *posting)
{
	struct idle_record record = { 0 };
	scoped_fd int fd =
		posting->claim.idle_ns ? open_record(dir_fd, posting, O_RDONLY, &record) : -1;

	return fd >= 0 && record.ended;
}

static enum use use_of_gpu(const struct scene *scene, const struct posting *posting,
			   unsigned int index)
{
	const struct gpu *gpu = &scene->snapshot->gpus[index];
	/* Where only one's own processes show, only the owner sees all that count. */
	bool listed = gpu->processes_known || (gpu->processes_partial && posting->uid == geteuid());
	enum use use = gpu_answered(gpu) && listed && !occupancy_excess_bytes(scene, index)
			       ? USE_NONE
			       : USE_UNKNOWN;

	snapshot_foreach_usage(usage, scene->snapshot, index) {
		const struct tenant *tenant = census_find(scene->census, usage->pid);

		if (occupancy_tolerates(scene, usage))
			continue;
		if (tenant->is.uid == posting->uid)
			return USE_SEEN;
		if (tenant->is.uid == UID_UNKNOWN)
			use = USE_UNKNOWN;
	}
	return use;
}

static bool is_drawn_from(const struct board *board, const struct posting *reservation)
{
	board_foreach(posting, board)
		if (posting->uid == reservation->uid &&
		    strcmp(posting->claim.parent, reservation->claim.id) == 0)
			return true;
	return false;
}

/* By the default tolerance, whatever the looker's, so that all judge alike. */
static enum use use_of(const struct scene *scene, const struct posting *posting)
{
	static const struct tolerance defaults;
	const struct scene plain = { scene->snapshot, scene->census, scene->board, &defaults };
	/* A container may lack some of its GPUs. */
	enum use most =
		gpu_set_count(posting->claim.gpus) == posting->claim.count ? USE_NONE : USE_UNKNOWN;

	if (is_drawn_from(scene->board, posting))
		return USE_SEEN;
	gpu_set_foreach(gpu, posting->claim.gpus) {
		enum use use = use_of_gpu(&plain, posting, gpu);

		most = use > most ? use : most;
	}
	return most;
}

/*
 * Nobody knows how long a use went on after it was seen, so the count starts only at the next look
 * that finds none.
 */
static bool judge(int dir_fd, const struct posting *posting, enum use use, int64_t seen_ns)
{
	struct idle_record record = { 0 };
	scoped_fd int fd = open_record(dir_fd, posting, O_RDWR, &record);
	bool counting = record.unused_since_ns > 0;

	if (fd < 0 || use == USE_UNKNOWN)
		return false;
	if (counting != (use == USE_NONE))
		(void)put_unused_since(fd, use == USE_NONE ? seen_ns : 0);
	return counting && use == USE_NONE &&
	       seen_ns - record.unused_since_ns >= posting->claim.idle_ns &&
	       put(fd, offsetof(struct idle_record, ended), true);
}

bool idle_judge(const struct state *state, const struct scene *scene)
{
	bool ended = false;

	board_foreach(posting, scene->board) {
		if (!claim_is_reservation(&posting->claim) || !posting->claim.idle_ns)
			continue;

		int64_t age_ns = clock_now_ns() - scene->snapshot->taken_ns;

		if (age_ns <= FRESH_NS && judge(state->claims_fd, posting, use_of(scene, posting),
						later(reservation_clock_ns() - age_ns, 1))) {
			(void)logbook_add_end(state, posting->claim.id);
			ended = true;
		}
	}
	return ended;
}

int idle_read_board(struct board *board, const struct state *state, const struct snapshot *snapshot,
		    const struct census *census)
{
	int r = board_read(board, state, snapshot, false);

	if (r == 0 && idle_judge(state, &(struct scene){ snapshot, census, board, NULL }))
		r = board_read(board, state, snapshot, false);
	return r;
}
