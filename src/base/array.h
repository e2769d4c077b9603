/* Growing heap arrays whose capacity follows from their length. */
#pragma once

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static inline void *array_grow(void *array_ptr, size_t *count, size_t at, size_t item_size)
{
	char *items;

	memcpy(&items, array_ptr, sizeof(items));
	/* Only a length that is a power of two can have filled the allocation. */
	if ((*count & (*count - 1)) == 0) {
		items = reallocarray(items, *count ? *count * 2 : 1, item_size);
		if (!items)
			return NULL;
		memcpy(array_ptr, &items, sizeof(items));
	}
	items += at * item_size;
	memmove(items + item_size, items, ((*count)++ - at) * item_size);
	return memset(items, 0, item_size);
}

/* Each adds a zeroed item and returns it, or NULL with the array unchanged. */
#define array_insert(items, count, at) \
	((typeof(*(items)))array_grow(items, count, at, sizeof(**(items))))
#define array_push(items, count) array_insert(items, count, *(count))

#define array_remove(items, count, at) \
	memmove((items) + (at), (items) + (at) + 1, (--*(count) - (at)) * sizeof(*(items)))

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* Whether a sorted array has @key. @ret_at is its place, or the place to insert it. */
static inline bool array_search(const void *items, size_t count, size_t item_size, const void *key,
				int (*compare)(const void *key, const void *item), size_t *ret_at)
{
	size_t low = 0;

	for (size_t high = count; low < high;) {
		size_t middle = low + (high - low) / 2;

		if (compare(key, (const char *)items + middle * item_size) > 0)
			low = middle + 1;
		else
			high = middle;
	}
	*ret_at = low;
	return low < count && compare(key, (const char *)items + low * item_size) == 0;
}

#define array_find(items, count, key, compare, ret_at) \
	array_search(items, count, sizeof(*(items)), key, compare, ret_at)
