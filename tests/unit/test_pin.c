#include "lock/pin.h"
#include "unit.h"

static void a_request_gets_only_gpus_that_the_runtime_can_be_held_to(void **state)
{
	static const struct {
		const char *name, *visible, *used;
		bool masked;
		struct request request;
		const char *pinned; /* NULL if it is refused. */
	} cases[] = {
		{ "the same cell again", "3", "3", false, { 1 }, "3" },
		{ "only one is visible", "3", "", false, { 0 }, "3" },
		{ "two were leased, one is used", "3,1", "3", false, { 2 }, "3,1" },
		{ "what is used", "0,1,2,3", "1,2", false, { 0 }, "1,2" },
		{ "as many as are used", "0,1,2,3", "2", false, { 1 }, "2" },
		{ "the inherited mask", "1,2", "1", true, { 0 }, "1,2" },
		{ "all", "1,2", "1", false, { REQUEST_ALL }, "1,2" },
		{ "named", "0,1,2,3", "0", false, { .ids = "2,0" }, "2,0" },
		{ "one of the named", "0,1,2,3", "1", false, { 1, "0-2" }, "1" },
		{ "started, and none used", "0,1,2,3", "", false, { 1 } },
		{ "nothing in particular", "0,1,2,3", "", false, { 0 } },
		{ "more than it sees", "3", "3", false, { 2 } },
		{ "fewer than it uses", "0,1", "0,1", false, { 1 } },
		{ "named, but unseen", "3", "", false, { .ids = "2" } },
		{ "named, but another is used", "0,1,2,3", "0", false, { .ids = "1" } },
		{ "named, and it sees fewer", "1", "1", false, { .ids = "1,2" } },
		{ "it sees none", "", "", true, { REQUEST_ALL } },
	};
	const struct snapshot *machine = machine_with(4, 0);

	row_foreach(row, cases) {
		struct foothold foothold = { list_of(row->visible), set_of(row->used),
					     row->masked };
		struct gpu_list gpus = { 0 };
		struct error error;

		check_int(row->name, request_pin(&row->request, machine, &foothold, &error, &gpus),
			  row->pinned ? 0 : -EALREADY);
		check_text(row->name, list_text(gpus).text, row->pinned ?: "");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_request_gets_only_gpus_that_the_runtime_can_be_held_to),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
