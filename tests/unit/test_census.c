#include <sys/resource.h>
#include <unistd.h>

#include "gpu/census.h"
#include "unit.h"

static void a_process_that_could_not_be_looked_up_is_owned_up_to(void **state)
{
	static struct snapshot snapshot;
	struct census census = { 0 };
	struct rlimit limit;

	snapshot.gpu_count = snapshot.usage_count = 1;
	snapshot.usages[0].pid = getpid();
	assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, limit.rlim_max }), 0);

	bool learnt = census_update(&census, &snapshot);

	assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
	assert_false(learnt);
	assert_true(census.starved);

	assert_true(census_update(&census, &snapshot));
	assert_false(census.starved);
	census_clear(&census);
}

static void each_arrival_at_a_gpu_is_news(void **state)
{
	/* One letter for each of two GPUs: it lists us, it does not, or it was not asked. */
	const struct {
		const char *gpus;
		bool news;
	} looks[] = { { "-x", true },  { "-x", false }, { "xx", true },	 { "?x", false },
		      { "x?", false }, { "xx", false }, { "-x", false }, { "xx", true } };
	static struct snapshot snapshot = { .gpu_count = 2 };
	struct census census = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(looks); i++) {
		snapshot.usage_count = 0;
		for (unsigned int gpu = 0; gpu < snapshot.gpu_count; gpu++) {
			snapshot.gpus[gpu].sampled = looks[i].gpus[gpu] != '?';
			if (looks[i].gpus[gpu] == 'x')
				snapshot_note_usage(&snapshot, gpu, getpid());
		}
		assert_int_equal(census_update(&census, &snapshot), looks[i].news);
	}
	census_clear(&census);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_process_that_could_not_be_looked_up_is_owned_up_to),
		cmocka_unit_test(each_arrival_at_a_gpu_is_news),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
