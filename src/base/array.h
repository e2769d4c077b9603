/* Growing heap arrays whose capacity follows from their length. */
#pragma once

#include <stdlib.h>
#include <string.h>

static inline void *array_grow(void *array_ptr, size_t *count, size_t item_size)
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
	return memset(items + (*count)++ * item_size, 0, item_size);
}

/* Appends a zeroed item and returns it, or NULL with the array unchanged. */
#define array_push(items, count) ((typeof(*(items)))array_grow(items, count, sizeof(**(items))))
