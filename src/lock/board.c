#include "lock/board.h"

#include <fcntl.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/scoped.h"
#include "lock/pulse.h"
#include "lock/reservation.h"
#include "lock/reservation_idle.h"

/* A waiter beats once a second. */
#define STALE_NS (3 * SEC)
/* One that has to start the driver to learn of the GPUs keeps its place for this long. */
#define UNDECIDED_NS (1500 * MSEC)
/* A file on its own may belong to a claim that is being put up this instant. */
#define LITTER_NS (60 * SEC)

struct scan {
	int dir_fd;
	const struct snapshot *machine;
	bool tidy;
	uint64_t pid_namespace;
	char boot_id[BOOT_ID_MAX];
};

struct claim_files board_files(const char *id)
{
	struct claim_files files;

	text_format(files.json, "%s.json", id);
	text_format(files.pipe, "%s.pipe", id);
	text_format(files.idle, "%s.idle", id);
	return files;
}

/* The clock may have been set back. */
static int64_t age_ns(const struct stat *status)
{
	return llabs(clock_wall_ns() - clock_from_timespec(status->st_mtim));
}

static void remove_own(const struct scan *scan, const char *name, int64_t least_age_ns)
{
	struct stat status;

	if (scan->tidy && fstatat(scan->dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
	    status.st_uid == geteuid() && age_ns(&status) >= least_age_ns)
		unlinkat(scan->dir_fd, name, 0);
}

static bool is_shortage(int r)
{
	return r == -EMFILE || r == -ENFILE || r == -ENOMEM;
}

static int64_t time_left_ns(const struct scan *scan, const struct posting *posting)
{
	int64_t left_ns = reservation_left_ns(&posting->claim, scan->boot_id);

	return left_ns > 0 && idle_has_ended(scan->dir_fd, posting) ? 0 : left_ns;
}

/* Returns whether the claim is live. The pipe comes first: any later news will replace it. */
static int read_posting(const struct scan *scan, const char *id, struct posting *ret)
{
	struct claim_files files = board_files(id);
	struct stat pipe = { 0 }, file = { 0 };
	scoped_free char *text = NULL;
	int pulse = pulse_feel(scan->dir_fd, files.pipe, &pipe);
	scoped_fd int pulse_fd = pulse;
	int r = file_read_untrusted(scan->dir_fd, files.json, CLAIM_FILE_MAX, &file, &text);

	if (is_shortage(pulse) || is_shortage(r))
		return is_shortage(r) ? r : pulse;

	bool parsed = r == 0 && claim_parse(text, scan->machine, &ret->claim) == 0;
	bool alive = pulse_fd >= 0 && pipe.st_uid == file.st_uid;

	text_set(ret->claim.id, id);
	ret->uid = file.st_uid;

	int64_t left_ns = parsed ? time_left_ns(scan, ret) : 0;

	if (!alive && left_ns <= 0) {
		int64_t least_age_ns = pulse == -EOWNERDEAD ? 0 : LITTER_NS;

		if (pulse < 0) {
			remove_own(scan, files.json, least_age_ns);
			remove_own(scan, files.pipe, least_age_ns);
			remove_own(scan, files.idle, least_age_ns);
		}
		return false;
	}
	if (!parsed)
		return false;

	ret->ends_ns = left_ns > 0 ? clock_after(left_ns) : NEVER;
	/* The clock has been set back since, so it ends at an earlier time of day. */
	if (left_ns > 0 && ret->claim.expires_wall_ns - clock_wall_ns() - left_ns > SEC)
		ret->claim.expires_wall_ns = clock_wall_ns() + left_ns;
	ret->pulse_inode = alive || pulse == -EOWNERDEAD ? pipe.st_ino : 0;
	ret->local = ret->claim.pid_namespace == scan->pid_namespace &&
		     strcmp(ret->claim.boot_id, scan->boot_id) == 0;
	ret->stale = ret->claim.state == CLAIM_WAITING &&
		     (age_ns(&pipe) > STALE_NS ||
		      (ret->claim.undecided && age_ns(&file) > UNDECIDED_NS));
	return true;
}

static int read_entry(const struct scan *scan, const char *name, struct board *board)
{
	const char *suffix = strchrnul(name, '.');
	struct posting posting;
	char id[CLAIM_ID_MAX];

	if (text_after(name, FILE_TEMPORARY_PREFIX))
		remove_own(scan, name, LITTER_NS);
	if (suffix == name || suffix - name >= CLAIM_ID_MAX)
		return 0;
	text_format(id, "%.*s", (int)(suffix - name), name);

	bool lone_pipe = scan->tidy && strcmp(suffix, ".pipe") == 0 &&
			 faccessat(scan->dir_fd, board_files(id).json, F_OK, 0) < 0;
	int r = lone_pipe || strcmp(suffix, ".json") == 0 ? read_posting(scan, id, &posting) : 0;

	if (r <= 0)
		return r;

	struct posting *slot = array_push(&board->postings, &board->count);

	if (!slot)
		return -ENOMEM;
	*slot = posting;
	return 0;
}

static int compare_postings(const void *a, const void *b)
{
	const struct posting *first = a, *second = b;

	return claim_precedes(&second->claim, &first->claim) -
	       claim_precedes(&first->claim, &second->claim);
}

int board_read(struct board *board, const struct state *state, const struct snapshot *machine,
	       bool tidy)
{
	struct scan scan = { state->claims_fd, machine, tidy, process_namespace(), "" };

	board_clear(board);
	if (state->claims_fd < 0)
		return 0;
	process_boot_id(scan.boot_id);

	scoped_dir DIR *dir = file_open_dir(state->claims_fd, ".");
	int r = dir ? 0 : -errno;

	for (struct dirent *entry; dir && r == 0 && (entry = readdir(dir));)
		r = read_entry(&scan, entry->d_name, board);
	if (board->count)
		qsort(board->postings, board->count, sizeof(*board->postings), compare_postings);
	return r;
}

void board_clear(struct board *board)
{
	free(board->postings);
	*board = (struct board){ 0 };
}

int board_follow(const struct state *state, const struct posting *posting)
{
	struct stat pipe;
	scoped_fd int fd = (claim_is_reservation(&posting->claim) ? pulse_await : pulse_feel)(
		state->claims_fd, board_files(posting->claim.id).pipe, &pipe);

	if (fd < 0)
		return fd;
	return pipe.st_ino == posting->pulse_inode ? take_fd(&fd) : -ESTALE;
}

bool board_is_lively(int fd)
{
	struct stat pipe;

	return fstat(fd, &pipe) == 0 && pipe.st_nlink && age_ns(&pipe) <= STALE_NS;
}

const struct posting *board_find_lease(const struct board *board, const char *id)
{
	board_foreach(posting, board)
		if (posting->claim.state == CLAIM_HELD && strcmp(posting->claim.id, id) == 0)
			return posting;
	return NULL;
}

bool board_draws_from(const struct board *board, const struct claim *inner,
		      const struct posting *outer)
{
	const struct posting *parent = board_find_lease(board, inner->parent);

	/* Bounded, since anyone can write claims that name each other. */
	for (size_t depth = 0; parent && parent != outer && depth < board->count; depth++)
		parent = board_find_lease(board, parent->claim.parent);
	return parent == outer;
}

const struct posting *board_reserved_for(const struct board *board, unsigned int gpu, uid_t uid)
{
	const struct posting *holder = board_holder(board, gpu);

	return holder && claim_is_reservation(&holder->claim) && holder->uid == uid ? holder : NULL;
}

const struct posting *board_holder(const struct board *board, unsigned int gpu)
{
	/* A lease was asked for before any that draws from it. */
	board_foreach(posting, board)
		if (gpu_set_has(posting->claim.gpus, gpu))
			return posting;
	return NULL;
}

static const struct posting *innermost(const struct board *board,
				       const struct process_list *lineage, bool watches_too)
{
	for (size_t i = 0; i < lineage->count; i++)
		board_foreach(posting, board)
			if (posting->claim.state == CLAIM_HELD && posting->local &&
			    (watches_too || !posting->claim.watched) &&
			    process_same(posting->claim.root, lineage->refs[i]))
				return posting;
	return NULL;
}

static const struct posting *by_container(const struct board *board, const struct tenant *tenant)
{
	board_foreach(posting, board)
		if (posting->claim.state == CLAIM_HELD &&
		    containers_have(&tenant->containers, &posting->claim.container))
			return posting;
	return NULL;
}

const struct posting *board_lease_of_tenant(const struct board *board, const struct tenant *tenant)
{
	return innermost(board, &tenant->lineage, true) ?: by_container(board, tenant);
}

const struct posting *board_run_of_tenant(const struct board *board, const struct tenant *tenant)
{
	return innermost(board, &tenant->lineage, false) ?: by_container(board, tenant);
}

const struct posting *board_run_of(const struct board *board, const struct process_list *lineage)
{
	return innermost(board, lineage, false);
}

/* An inner lease that outlives its parent must still keep away all who are not inside it. */
static bool is_orphaned_rival(const struct board *board, const struct posting *posting,
			      const struct claim *own)
{
	const char *parent = posting->claim.parent;

	return *parent && strcmp(parent, own->id) != 0 && !board_find_lease(board, parent) &&
	       !board_draws_from(board, own, posting);
}

struct gpu_set board_held_against(const struct board *board, const struct claim *own)
{
	struct gpu_set held = { 0 };

	board_foreach(posting, board) {
		const struct claim *other = &posting->claim;
		bool counts = claim_is_peer(other, own)
				      ? !(claim_is_share(other) && claim_is_share(own))
				      : is_orphaned_rival(board, posting, own);

		if (counts && strcmp(other->id, own->id) != 0)
			held = gpu_set_or(held, other->gpus);
	}
	return held;
}
