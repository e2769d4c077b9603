#include "mutex/seat.h"

#include <errno.h>
#include <sys/mman.h>

/* Unlike a handler, this works after any kind of fork; unlike a pid, in any namespace. */
char *seat_map_pages(size_t page_bytes)
{
	char *pages = mmap(NULL, 2 * page_bytes, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (pages == MAP_FAILED)
		return NULL;
	if (madvise(pages + page_bytes, page_bytes, MADV_WIPEONFORK) == 0)
		return pages;

	int code = errno == EINVAL ? ENOSYS : ENOMEM;

	munmap(pages, 2 * page_bytes);
	errno = code;
	return NULL;
}

static char *pages_of(struct seat *seat)
{
	return (char *)seat - seat->file->page_bytes;
}

/* Before the token lives again, or the last occupant would seem to hold or wait still. */
static uint64_t supersede(struct mutex_shared *shared, unsigned int slot)
{
	uint64_t ticket = ticket_make(atomic_fetch_add(&shared->serial, 1), slot);
	uint32_t used = atomic_load(&shared->slots_used);

	atomic_store(&shared->slots[slot].ticket, ticket);
	atomic_store(&shared->slots[slot].place, 0);
	while (used <= slot && !atomic_compare_exchange_weak(&shared->slots_used, &used, slot + 1))
		;
	return ticket;
}

static int occupy(const struct mutex_file *file, unsigned int slot, struct seat **ret)
{
	char *pages = seat_map_pages(file->page_bytes);

	if (!pages)
		return -errno;

	struct seat *seat = (void *)(pages + file->page_bytes);

	seat->file = file;
	seat->slot = slot;
	seat->token = token_of(file, slot);
	seat->ticket = supersede(file->shared, slot);

	int r = token_tie(file, slot, pages, &seat->tid);

	if (r < 0)
		munmap(pages, 2 * file->page_bytes);
	else
		*ret = seat;
	return r;
}

int seat_take(const struct mutex_file *file, struct seat **ret)
{
	int slot = mutex_file_claim(file);
	int r = slot < 0 ? slot : occupy(file, (unsigned int)slot, ret);

	if (r < 0 && slot >= 0)
		mutex_file_unclaim(file, (unsigned int)slot);
	return r;
}

void seat_untie(struct seat *seat)
{
	if (seat->tid && token_untie(seat->file, pages_of(seat), seat->tid) == 0)
		seat->tid = 0;
}

void seat_vacate(struct seat *seat)
{
	token_retire(seat->token);
	seat_untie(seat);
	/* While it is tied, our death could mark the token of a successor with our thread id. */
	if (seat->tid)
		return;
	mutex_file_unclaim(seat->file, seat->slot);
	munmap(pages_of(seat), 2 * seat->file->page_bytes);
}
