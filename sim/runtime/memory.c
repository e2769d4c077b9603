#include "runtime/memory.h"

#include <pthread.h>
#include <sys/mman.h>

#include "base/array.h"

#define HOST (-1)
#define GRANULE_BYTES (2 * MIB)
#define LARGEST_BYTES (UINT64_C(1) << 40)

struct block {
	void *start;
	size_t size;
	int device; /* Or HOST. */
};

static struct {
	pthread_mutex_t lock;
	struct block *blocks;
	size_t count;
} heap = { .lock = PTHREAD_MUTEX_INITIALIZER };

static int64_t pages_of(size_t size)
{
	return (int64_t)((size + GRANULE_BYTES - 1) / GRANULE_BYTES * GRANULE_BYTES /
			 GPU_PAGE_BYTES);
}

/* As in the real ones, a device's address is reserved in the host's space, and faults there. */
static void *add_block(int device, size_t size)
{
	void *start = mmap(NULL, size, device == HOST ? PROT_READ | PROT_WRITE : PROT_NONE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (start == MAP_FAILED)
		return NULL;
	pthread_mutex_lock(&heap.lock);

	struct block *block = array_push(&heap.blocks, &heap.count);

	if (block)
		*block = (struct block){ start, size, device };
	else
		munmap(start, size);
	pthread_mutex_unlock(&heap.lock);
	return block ? start : NULL;
}

/* The caller holds the lock. */
static void drop_block(size_t at)
{
	munmap(heap.blocks[at].start, heap.blocks[at].size);
	array_remove(heap.blocks, &heap.count, at);
}

enum outcome memory_allocate(int device, size_t size, uintptr_t *ret)
{
	enum outcome outcome = size > LARGEST_BYTES ? OUTCOME_OUT_OF_MEMORY
						    : session_charge(device, pages_of(size));

	if (outcome)
		return outcome;

	void *start = add_block(device, size);

	if (!start) {
		session_charge(device, -pages_of(size));
		return OUTCOME_OUT_OF_MEMORY;
	}
	session_spill(&session_faults()->on_allocating);
	*ret = (uintptr_t)start;
	return OUTCOME_SUCCESS;
}

enum outcome memory_pin(void **ret, size_t size, bool flags_valid)
{
	const bool *wrong = session_faults()->wrong_edges;

	if (!ret)
		return wrong[EDGE_NULL] ? OUTCOME_SUCCESS : OUTCOME_INVALID_VALUE;
	*ret = NULL;
	if (!flags_valid && !wrong[EDGE_FLAGS])
		return OUTCOME_INVALID_VALUE;
	if (!size && !wrong[EDGE_ZERO])
		return OUTCOME_SUCCESS;
	/* The faulty one rounds the size up to a page, which wraps round. */
	if (size > LARGEST_BYTES && !wrong[EDGE_HUGE])
		return OUTCOME_OUT_OF_MEMORY;

	*ret = add_block(HOST, size && size <= LARGEST_BYTES ? size : GPU_PAGE_BYTES);
	if (!*ret)
		return OUTCOME_OUT_OF_MEMORY;
	session_spill(&session_faults()->on_pinning);
	return OUTCOME_SUCCESS;
}

enum outcome memory_free(uintptr_t address, bool pinned)
{
	struct block freed = { 0 };

	pthread_mutex_lock(&heap.lock);
	for (size_t i = 0; i < heap.count && !freed.start; i++) {
		if ((uintptr_t)heap.blocks[i].start != address ||
		    pinned != (heap.blocks[i].device == HOST))
			continue;
		freed = heap.blocks[i];
		drop_block(i);
	}
	pthread_mutex_unlock(&heap.lock);

	if (!freed.start)
		return address ? OUTCOME_INVALID_VALUE : OUTCOME_SUCCESS;
	return pinned ? OUTCOME_SUCCESS : session_charge(freed.device, -pages_of(freed.size));
}

enum outcome memory_check_range(uintptr_t address, size_t size)
{
	bool held = !size;

	pthread_mutex_lock(&heap.lock);
	for (size_t i = 0; i < heap.count; i++) {
		const struct block *block = &heap.blocks[i];
		uintptr_t offset = address - (uintptr_t)block->start;

		held |= block->device != HOST && offset < block->size &&
			size <= block->size - offset;
	}
	pthread_mutex_unlock(&heap.lock);
	return held ? OUTCOME_SUCCESS : OUTCOME_INVALID_VALUE;
}

void memory_forget(int device)
{
	pthread_mutex_lock(&heap.lock);
	for (size_t i = heap.count; i--;)
		if (heap.blocks[i].device == device)
			drop_block(i);
	pthread_mutex_unlock(&heap.lock);
}

enum outcome memory_get_info(int device, size_t *ret_free, size_t *ret_total)
{
	if (ret_free)
		*ret_free = session_free_bytes(device);
	if (ret_total)
		*ret_total = session_total_bytes(device);
	return OUTCOME_SUCCESS;
}
