#include "shm/owned.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>

#include "base/file.h"
#include "base/pace.h"
#include "base/scoped.h"
#include "proc/forks.h"
#include "shm/complaint.h"
#include "shm/owned_file.h"
#include "shm/owned_reclaim.h"
#include "shm/reserve.h"
#include "shm/space.h"

#define CREATE_TRIES 64
/* Those who create spend at most one part in so many of their time looking for the dead. */
#define TIDY_FACTOR 50

struct path {
	char text[sizeof(SHM_PATH "/") + NAME_MAX];
};

static struct path path_of(const char *name)
{
	struct path path;

	text_format(path.text, SHM_PATH "/%s", name);
	return path;
}

int owned_tidy(void)
{
	scoped_fd int dir_fd = shm_open_dir(0);

	return dir_fd < 0 ? dir_fd : owned_reclaim_all(dir_fd, &(struct sweep){ 0 });
}

static void tidy_if_due(void)
{
	static _Atomic int64_t due_ns;

	if (clock_now_ns() < due_ns)
		return;

	int64_t start_ns = pace_start_ns();

	(void)owned_tidy();
	due_ns = clock_after(TIDY_FACTOR * (pace_start_ns() - start_ns));
}

static const char *cause_of(int code)
{
	switch (-code) {
	case EBADMSG:
		return "it is damaged, or gpudibs_shm_create() did not make it";
	case EPROTONOSUPPORT:
		return "another version of gpudibs made it. Use the same one in both processes";
	case ENOMEM:
		return "it cannot be mapped. Close others, or raise vm.max_map_count or ulimit -v";
	case EMFILE:
		return "no descriptor is free. Raise ulimit -n";
	default:
		return strerror(-code);
	}
}

static int explain(int code, const char *name, struct error *error)
{
	return error_set(error, code, "segment " SHM_PATH "/%s: %s", name,
			 code == -ENOENT   ? "there is none. Its owner may have closed it, or died"
			 : code == -EACCES ? "it is another user's, and only that one can open it"
					   : cause_of(code));
}

/* Through an open file of its own: children inherit this mapping, and must not inherit a lock. */
static int map_data(struct gpudibs_shm *shm, int fd)
{
	void *data = mmap(NULL, shm->size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (data == MAP_FAILED)
		return -errno;
	shm->data = data;
	return 0;
}

/* EAGAIN: before we locked it, somebody took it for a dead maker's. */
static int make_locked_file(const char *path, uint64_t offset, struct owned_record **ret)
{
	FORKS_HELD(hold);
	scoped(owned_file_close) struct owned_file file = {
		.fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600)
	};

	if (file.fd < 0)
		return errno == EEXIST ? -EAGAIN : -errno;

	int r = fchmod(file.fd, 0600) < 0 ? -errno : owned_file_lock(&file, TITLE_FIRST);

	if (r == 0)
		r = file_still_at(file.fd, AT_FDCWD, path) ? owned_file_map_record(&file, offset)
							   : -EAGAIN;
	if (r < 0)
		unlink(path);
	else
		*ret = take_ptr(&file.record);
	return r;
}

static int begin(struct gpudibs_shm *shm, uint64_t offset, struct owned_record **ret)
{
	char high[RANDOM_NAME_MAX], low[RANDOM_NAME_MAX];

	file_random_name(high);
	file_random_name(low);
	text_format(shm->name, OWNED_PREFIX "%s%s", high, low);

	scoped(estate_drop) struct asset *asset = estate_reserve(shm->name);

	if (!asset)
		return -ENOMEM;
	/* In force already, for a signal that comes as the file is made. */
	estate_confirm(asset, NULL, 0);

	int r = make_locked_file(path_of(shm->name).text, offset, ret);

	if (r == 0)
		shm->asset = take_ptr(&asset);
	return r;
}

static int fill(struct gpudibs_shm *shm, uint64_t length_bytes, struct error *error)
{
	scoped_fd int fd = open(path_of(shm->name).text, O_RDWR | O_CLOEXEC | O_NOFOLLOW);

	if (fd < 0)
		return explain(-errno, shm->name, error);

	int r = shm_reserve(fd, shm->size, length_bytes, error);

	if (r == 0 && (r = map_data(shm, fd)) < 0)
		return explain(r, shm->name, error);
	return r;
}

static int explain_no_file(int code, struct error *error)
{
	return error_set(error, code, "cannot make a file in " SHM_PATH ": %s",
			 code == -ENOSPC
				 ? "it can hold no more. Remove some, or raise its nr_inodes"
				 : cause_of(code));
}

static int create(size_t size, struct error *error, struct gpudibs_shm **ret)
{
	scoped(owned_file_close) struct owned_file file = OWNED_FILE_CLOSED;
	scoped(owned_close) struct gpudibs_shm *shm = calloc(1, sizeof(*shm));
	/* One that is larger fails for want of room too, and this way nothing overflows. */
	uint64_t offset = owned_record_offset(size < PTRDIFF_MAX / 2 ? size : PTRDIFF_MAX / 2);
	int r = -EAGAIN;

	if (!shm)
		return error_set(error, -ENOMEM, "out of memory");
	shm->size = size;
	for (int i = 0; r == -EAGAIN && i < CREATE_TRIES; i++)
		r = begin(shm, offset, &file.record);
	if (!file.record)
		return explain_no_file(r, error);
	r = fill(shm, offset + sizeof(*file.record), error);
	if (r < 0)
		return r;
	file.record->title = TITLE_FIRST;
	file.record->size_bytes = size;
	file.record->magic = OWNED_MAGIC;
	estate_confirm(shm->asset, take_ptr(&file.record), TITLE_FIRST);
	*ret = take_ptr(&shm);
	return 0;
}

int owned_create(size_t size, struct error *error, struct gpudibs_shm **ret)
{
	tidy_if_due();

	int r = create(size, error, ret);

	if ((r == -ENOSPC || r == -ENOMEM) && owned_tidy() > 0)
		r = create(size, error, ret);
	if (r == -ENOSPC)
		complaint_lodge(size);
	return r;
}

static bool is_offered_to_us(const struct owned_file *file, uint64_t title)
{
	return title_is_offered(title) && heir_is_self(owned_heir(file->record, title));
}

/* Succeeds the holder or heir of @title. EAGAIN if the title has changed. */
static int succeed(const char *name, uint64_t title, struct asset **ret)
{
	FORKS_HELD(hold);
	scoped(owned_file_close) struct owned_file file = OWNED_FILE_CLOSED;
	scoped(estate_drop) struct asset *asset = estate_reserve(name);
	int r = asset ? owned_file_open(&file, AT_FDCWD, path_of(name).text) : -ENOMEM;

	/* The lock comes first, or we would look dead for a moment. */
	if (r == 0)
		r = owned_file_lock(&file, title_next(title));
	if (r < 0)
		return r == -EAGAIN ? -EBUSY : r;
	if (!owned_retitle(file.record, title, title_next(title)))
		return -EAGAIN;
	estate_confirm(asset, take_ptr(&file.record), title_next(title));
	*ret = take_ptr(&asset);
	return 0;
}

/* Gives an asset only if we become the owner. */
static int enter(const struct owned_file *file, const char *name, bool adopt, struct asset **ret)
{
	int r = -EAGAIN;

	while (r == -EAGAIN) {
		uint64_t title = file->record->title;

		if (owned_file_judge(file, title) != TENURE_OVER) {
			r = adopt || is_offered_to_us(file, title) ? succeed(name, title, ret) : 0;
		} else if (owned_retitle(file->record, title, TITLE_VOID)) {
			unlink(path_of(name).text);
			r = -ENOENT;
		}
	}
	return r;
}

static int attach(struct gpudibs_shm *shm, const char *name, bool adopt)
{
	scoped(owned_file_close) struct owned_file file = OWNED_FILE_CLOSED;
	struct asset *asset = NULL;

	if (!owned_is_name(name))
		return access(path_of(name).text, F_OK) < 0 ? -errno : -EBADMSG;

	int r = owned_file_open(&file, AT_FDCWD, path_of(name).text);

	if (r != 0)
		return r == -EINPROGRESS ? -EBADMSG : r;
	shm->size = file.record->size_bytes;

	/* In this order, and with no name until the end, a failure leaves the owner as it was. */
	r = map_data(shm, file.fd) ?: enter(&file, name, adopt, &asset);
	if (r < 0)
		return r;
	text_set(shm->name, name);
	shm->asset = asset;
	return 0;
}

int owned_open(const char *name, bool adopt, struct error *error, struct gpudibs_shm **ret)
{
	scoped(owned_close) struct gpudibs_shm *shm = calloc(1, sizeof(*shm));

	if (!shm)
		return error_set(error, -ENOMEM, "out of memory");

	int r = attach(shm, name, adopt);

	if (r < 0)
		return explain(r, name, error);
	*ret = take_ptr(&shm);
	return 0;
}

/* Takes ownership out of the handle. It may have been handed to us since we opened that. */
static struct asset *take_asset(struct gpudibs_shm *shm)
{
	scoped(owned_file_close) struct owned_file file = OWNED_FILE_CLOSED;
	struct asset *asset = atomic_exchange(&shm->asset, NULL);
	uint64_t title = 0;
	struct owned_record *record = estate_has(asset) ? estate_record(asset, &title) : NULL;

	if (estate_has(asset) && (!record || record->title == title))
		return asset;
	estate_drop(&asset);
	if (*shm->name && owned_file_open(&file, AT_FDCWD, path_of(shm->name).text) == 0) {
		title = file.record->title;
		if (is_offered_to_us(&file, title))
			(void)succeed(shm->name, title, &asset);
	}
	return asset;
}

int owned_hand_over(struct gpudibs_shm *shm, pid_t pid, struct error *error)
{
	struct heir heir;
	uint64_t title = 0;

	if (heir_name(pid, &heir) < 0)
		return error_set(error, -ESRCH, "cannot hand %s to pid %d: it is not running",
				 shm->name, pid);

	scoped(estate_drop) struct asset *asset = take_asset(shm);
	struct owned_record *record = asset ? estate_record(asset, &title) : NULL;

	if (record)
		*owned_heir(record, title) = heir;
	if (!record || !owned_retitle(record, title, title_offer(title)))
		return error_set(error, -EPERM,
				 "cannot hand %s to pid %d: only its owner can, through the handle "
				 "that made, adopted or received it",
				 shm->name, pid);
	return 0;
}

void owned_close(struct gpudibs_shm **shm_ptr)
{
	scoped_free struct gpudibs_shm *shm = take_ptr(shm_ptr);
	scoped(estate_drop) struct asset *asset = shm ? take_asset(shm) : NULL;

	if (asset)
		estate_unlink(asset);
	if (shm && shm->data)
		munmap(shm->data, shm->size);
}
