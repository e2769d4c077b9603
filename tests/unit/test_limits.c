#include "base/clock.h"
#include "lock/config.h"
#include "lock/limits.h"
#include "sysroot.h"
#include "unit.h"

static int read_text(const char *content, struct error *error, struct limits *ret)
{
	sysroot_file("etc/gpudibs.conf", content);
	return limits_read(error, ret);
}

static void a_missing_file_sets_no_limit(void **state)
{
	struct limits limits = { 1, 1, "1" };
	struct error error;

	sysroot_directory("etc");
	assert_int_equal(limits_read(&error, &limits), 0);
	assert_true(!limits.max_reserve_ns && !limits.max_gpus_per_user && !*limits.offline);
}

static void a_sysroot_with_no_etc_leaves_the_real_file_in_force(void **state)
{
	assert_string_equal(config_of_system().path, "/etc/gpudibs.conf");
}

static void a_file_means_the_same_however_it_is_saved(void **state)
{
	static const char *const forms[] = {
		"[limits]\nmax-reserve = 8h\nmax-gpus-per-user = 4\noffline = 1,3\n",
		"\ufeff[limits]\r\nmax-reserve = 8h\r\nmax-gpus-per-user = 4\r\noffline = 1,3",
		"[limits]\rmax-reserve=8h\rmax-gpus-per-user=4\roffline=1,3\r",
		"[ LIMITS ]\nMax_Reserve = 8H\nMAX_GPUS_PER_USER: 4\nOffline = 1 , 3,\n",
		"[limits]\nmax-reserve = \"8h\"\n'max-gpus-per-user' = '4'\noffline = \"1\", "
		"\"3\"\n",
		"[limits]\nmax-reserve\u00a0=\u00a0\u201c8 h\u201d\nmax-gpus-per-user = 4\noffline "
		"= 1,3\n",
		"# Ours\n[limits]# it's here\nmax-reserve = 8h # a day's work\n; offline = 0\n"
		"max-gpus-per-user = \"4\";half\noffline = 1,3\t; fans\n",
		"[run]\nstrict\n\n  [limits]\n\tmax-reserve = 1h\n\tmax-reserve = 8h\n  offline = "
		"1\n"
		"[run]\ntolerate = x\n[limits]\n  max-gpus-per-user = 4\n  offline = 3\n",
	};

	row_foreach(form, forms) {
		struct limits limits;
		struct error error = { "" };

		read_text(*form, &error, &limits);
		check_text(*form, error.text, "");
		check_int(*form, limits.max_reserve_ns, 8 * SEC * 3600);
		check_int(*form, limits.max_gpus_per_user, 4);
		check_text(*form, limits.offline, "1,3");
	}
}

static void a_fault_is_named_with_its_line(void **state)
{
	static const struct {
		const char *content, *message;
	} rows[] = {
		{ "[limits]\r\n\r\nofline = 1",
		  "conf:3: unknown key ofline; did you mean offline?" },
		{ "[limit]\noffline = 1",
		  "conf:1: unknown section [limit]; did you mean [limits]?" },
		{ "offline = 1", "conf:1: offline is in no section" },
		{ "[limits\noffline = 1", "conf:1: '[limits' is not a heading" },
		{ "[limits]\noffline 1", "conf:2: 'offline 1' is not a key" },
		{ "[limits]\noffline", "conf:2: offline needs a value" },
		{ "[limits]\noffline = \"1", "conf:2: a quote is not closed" },
		{ "[limits]\noffline = [\"1\"]", "conf:2: offline: '[\"1\"]' names no GPU" },
		{ "[limits]\noffline = 1 3", "conf:2: offline: '1 3' names no GPU" },
		{ "[limits]\noffline = 1;3", "conf:2: offline: '1;3' names no GPU" },
		{ "[limits]\noffline = 3-1", "conf:2: offline: '3-1' names no GPU" },
		{ "[limits]\noffline = gpu3", "conf:2: offline: 'gpu3' names no GPU" },
		{ "[limits]\nmax-reserve = 8,5h", "conf:2: max-reserve: '8,5h' is not a duration" },
		{ "[limits]\nmax-gpus-per-user = 0", "conf:2: max-gpus-per-user: '0' is not a" },
		{ "[limits]\nstrict = yes", "conf:2: unknown key strict; [limits] has" },
	};

	row_foreach(row, rows) {
		struct limits limits;
		struct error error;

		check_int(row->content, read_text(row->content, &error, &limits), -EINVAL);
		check_contains(row->content, error.text, row->message);
	}
}

static void offline_gpus_are_those_of_the_list_that_are_here(void **state)
{
	static const struct mask_case rows[] = {
		{ "none", "" },
		{ "2-9, 40", "2,3" },
		{ "1, 1, 0000:1a:00.0", "0,1" },
		{ "GPU-a1", "0,1" },
		{ AMD_0 "," AMD_1 "," AMD_2 "," AMD_3 "," NVIDIA_0 "," NVIDIA_0 "," NVIDIA_0
			"," NVIDIA_3,
		  "0,3" },
	};

	row_foreach(row, rows) {
		struct limits limits;
		struct error error;
		char content[512];

		text_format(content, "[limits]\noffline = %s\n", row->value);
		check_int(content, read_text(content, &error, &limits), 0);
		check_text(content, set_text(limits_offline(&limits, machine_with(4, 0))).text,
			   row->visible);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		sysroot_test(a_missing_file_sets_no_limit),
		sysroot_test(a_sysroot_with_no_etc_leaves_the_real_file_in_force),
		sysroot_test(a_file_means_the_same_however_it_is_saved),
		sysroot_test(a_fault_is_named_with_its_line),
		sysroot_test(offline_gpus_are_those_of_the_list_that_are_here),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
