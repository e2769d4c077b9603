#include "base/array.h"
#include "unit.h"

static int compare(const void *key, const void *item)
{
	return *(const int *)key - *(const int *)item;
}

static void insert(int **items, size_t *count, int value)
{
	size_t at;

	assert_false(array_find(*items, *count, &value, compare, &at));

	int *item = array_insert(items, count, at);

	assert_non_null(item);
	assert_int_equal(*item, 0);
	*item = value;
}

static void insertion_at_the_place_found_keeps_the_order(void **state)
{
	scoped_free int *items = NULL;
	size_t count = 0, at;

	for (int i = 0; i < 101; i++)
		insert(&items, &count, i * 37 % 101);
	for (int i = 0; i < 101; i++) {
		assert_true(array_find(items, count, &i, compare, &at));
		assert_int_equal(at, i);
	}
}

static void an_array_grows_again_after_removals(void **state)
{
	scoped_free int *items = NULL;
	size_t count = 0;

	for (int i = 0; i < 9; i++)
		insert(&items, &count, i);
	while (count > 3)
		array_remove(items, &count, 1);
	for (int i = 10; i < 40; i++)
		insert(&items, &count, i);
	assert_int_equal(count, 33);
	assert_memory_equal(items, ((int[]){ 0, 7, 8, 10 }), 4 * sizeof(int));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(insertion_at_the_place_found_keeps_the_order),
		cmocka_unit_test(an_array_grows_again_after_removals),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
