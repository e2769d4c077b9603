#include "gpu/drm_load.h"
#include "gpu/pci.h"
#include "unit.h"

#define DRM "drm-driver:\ti915\n"
#define UNKNOWN (-1)

static int64_t value_of(struct reading reading)
{
	return reading.known ? (int64_t)reading.value : UNKNOWN;
}

static struct drm_stats parse(const char *fdinfo)
{
	struct drm_stats stats;

	check_int(fdinfo, drm_fdinfo_parse(fdinfo, &stats), true);
	return stats;
}

static void other_files_are_not_drm(void **state)
{
	struct drm_stats stats;

	assert_false(drm_fdinfo_parse("", &stats));
	assert_false(drm_fdinfo_parse("pos:\t0\nflags:\t02\nmnt_id:\t26\nino:\t731\n", &stats));
}

static void a_client_is_known_by_its_address_and_id(void **state)
{
	struct drm_stats stats = parse("pasid:\t9\n" DRM "drm-pdev:\t10001:c3:00.0\n"
				       "drm-client-id:\t1184\n");

	assert_int_equal(stats.pci.value, pci_address(0x10001, 0xc3, 0, 0));
	assert_int_equal(value_of(stats.client_id), 1184);
	assert_int_equal(value_of(parse("pdev:\t0000:0c:00.0\npasid:\t32773\n").client_id), 32773);
	assert_false(parse(DRM).pci.known || parse(DRM).client_id.known);
}

static void memory_is_what_is_resident_in_any_unit(void **state)
{
	static const struct {
		const char *fdinfo;
		int64_t device_bytes, host_bytes;
	} rows[] = {
		{ DRM, UNKNOWN, UNKNOWN },
		{ "pdev:\t0000:0c:00.0\nvram mem:\t4 kB\ngtt mem:\t1 kB\ncpu mem:\t9 kB\n", 4096,
		  1024 },
		{ DRM "drm-memory-vram:\t3 KiB\ndrm-memory-gtt: \t2 KiB\n", 3072, 2048 },
		{ DRM "drm-resident-vram:\t2 MiB\ndrm-memory-vram:\t2048 KiB\n", 2 * MIB, UNKNOWN },
		{ DRM "drm-resident-local0:\t0\ndrm-total-local0:\t9 MiB\n", 0, UNKNOWN },
		{ DRM "drm-total-memory:\t77\ndrm-shared-memory:\t7\n", UNKNOWN, 77 },
		{ DRM "drm-resident-vram0:\t1\ndrm-resident-vram1:\t2\ndrm-resident-gds:\t4\n", 3,
		  UNKNOWN },
		{ DRM "drm-resident-system:\t1\ndrm-resident-gtt:\t2\n", UNKNOWN, 3 },
		{ DRM "drm-total-cycles-vram:\t5\namd-evicted-vram:\t5 KiB\n", UNKNOWN, UNKNOWN },
		{ DRM "drm-resident-vram0:\t1\ndrm-resident-vram1:\t2 furlongs\n", UNKNOWN,
		  UNKNOWN },
		{ DRM "drm-resident-vram:\t18446744073709551615 MiB\n", UNKNOWN, UNKNOWN },
		{ DRM "drm-resident-vram:\t-1\n", UNKNOWN, UNKNOWN },
		{ DRM "drm-resident-gtt:\t6 MiB\ndrm-resident-vram:\t786", UNKNOWN, 6 * MIB },
	};

	row_foreach(row, rows) {
		check_int(row->fdinfo, value_of(parse(row->fdinfo).device_bytes),
			  row->device_bytes);
		check_int(row->fdinfo, value_of(parse(row->fdinfo).host_bytes), row->host_bytes);
	}
}

static void feed(struct drm_load *load, int64_t now_ns, const char *lines)
{
	char fdinfo[512];

	text_format(fdinfo, DRM "%s", lines);

	struct drm_stats stats = parse(fdinfo);

	drm_load_update(load, &stats, now_ns);
}

static void load_is_the_busiest_groups_share_of_a_second(void **state)
{
	static const struct {
		const char *before, *after;
		int64_t percent, media_percent;
	} rows[] = {
		{ "drm-engine-render:\t5 ns\ndrm-engine-copy:\t0 ns\n",
		  "drm-engine-render:\t300000005 ns\ndrm-engine-copy:\t100000000 ns\n", 30, 0 },
		{ "drm-engine-video:\t0 ns\n",
		  "drm-engine-capacity-video:\t2\ndrm-engine-video:\t500000000 ns\n", 0, 25 },
		{ "drm-cycles-ccs:\t7\ndrm-total-cycles-ccs:\t100\n",
		  "drm-cycles-ccs:\t207\ndrm-total-cycles-ccs:\t300\ndrm-engine-capacity-ccs:\t4\n",
		  25, 0 },
		{ "drm-cycles-gpu:\t0\n", "drm-cycles-gpu:\t80000000\ndrm-maxfreq-gpu:\t800 MHz\n",
		  10, 0 },
		{ "drm-cycles-gpu:\t0\n", "drm-cycles-gpu:\t400\ndrm-maxfreq-gpu:\t1 KHz\n", 40,
		  0 },
		{ "drm-cycles-gpu:\t0\n", "drm-cycles-gpu:\t400\n", UNKNOWN, 0 },
		{ "drm-memory-vram:\t1 KiB\n", "drm-engine-enc_1:\t70000000 ns\n", 0, 7 },
		{ "drm-memory-vram:\t1 KiB\n", "drm-memory-vram:\t1 KiB\n", 0, 0 },
		{ "drm-engine-gfx:\t0 ns\n", "drm-engine-gfx:\t7000000000 ns\n", 100, 0 },
		{ "drm-engine-gfx:\t0 ns\n",
		  "drm-engine-gfx:\t10000000 ns\ndrm-engine-capacity-gfx:\t0\n", 1, 0 },
		{ "gfx0:\t1.0%\n", "gfx0:\t41.27%\ndec0:\t3.9%\n", 41, 3 },
		{ "drm-engine-gfx:\t9 ns\n", "drm-memory-vram:\t1 KiB\ndrm-engine-gf", UNKNOWN,
		  UNKNOWN },
	};

	row_foreach(row, rows) {
		struct drm_load load = { 0 };

		feed(&load, 5 * SEC, row->before);
		feed(&load, 6 * SEC, row->after);
		check_int(row->after, value_of(load.percent), row->percent);
		check_int(row->after, value_of(load.media_percent), row->media_percent);
	}
}

static void load_waits_for_a_second_reading_that_is_not_too_soon(void **state)
{
	struct drm_load load = { 0 };

	feed(&load, SEC, "drm-engine-gfx:\t900000000 ns\n");
	feed(&load, SEC + 2 * MSEC, "drm-engine-gfx:\t902000000 ns\n");
	assert_true(drm_load_pending(&load) && !load.percent.known);
	feed(&load, SEC + 100 * MSEC, "drm-engine-gfx:\t950000000 ns\n");
	feed(&load, SEC + 102 * MSEC, "drm-engine-gfx:\t950000000 ns\n");
	assert_false(drm_load_pending(&load));
	assert_int_equal(value_of(load.percent), 50);
}

static void a_counter_that_steps_back_is_not_counted_twice(void **state)
{
	struct drm_load load = { 0 };

	feed(&load, 1 * SEC, "drm-engine-gfx:\t900000000 ns\n");
	feed(&load, 2 * SEC, "drm-engine-gfx:\t700000000 ns\n");
	assert_int_equal(value_of(load.percent), 0);
	feed(&load, 3 * SEC, "drm-engine-gfx:\t950000000 ns\n");
	assert_int_equal(value_of(load.percent), 5);
}

static void a_reading_with_no_statistics_is_made_up_for_by_the_next(void **state)
{
	struct drm_load load = { 0 };

	feed(&load, 1 * SEC, "drm-engine-gfx:\t1 ns\n");
	feed(&load, 2 * SEC, "");
	assert_false(load.percent.known);
	feed(&load, 3 * SEC, "drm-engine-gfx:\t1000000001 ns\n");
	assert_int_equal(value_of(load.percent), 50);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(other_files_are_not_drm),
		cmocka_unit_test(a_client_is_known_by_its_address_and_id),
		cmocka_unit_test(memory_is_what_is_resident_in_any_unit),
		cmocka_unit_test(load_is_the_busiest_groups_share_of_a_second),
		cmocka_unit_test(load_waits_for_a_second_reading_that_is_not_too_soon),
		cmocka_unit_test(a_counter_that_steps_back_is_not_counted_twice),
		cmocka_unit_test(a_reading_with_no_statistics_is_made_up_for_by_the_next),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
