/* Dumps of real machines, from the folder that GPUDIBS_TEST_CAPTURES names. */
#include <stdio.h>

#include "lock/placement.h"
#include "sysroot.h"
#include "unit.h"

#define EXIT_SKIPPED 77

static char captures[PATH_MAX];

/* From each node's location_id and unique_id, which are decimal in the captures. */
struct card {
	const char *pci, *uuid;
};

static void unpack(const char *name, const char *path)
{
	char tarball[PATH_MAX];

	text_format(tarball, "%s/kfd-topology/%s.tar.gz", captures, name);
	sysroot_unpack(path, tarball);
}

static void check_gpu(const struct snapshot *machine, unsigned int index, const struct card *card,
		      unsigned int partition)
{
	const struct gpu *gpu = &machine->gpus[index];
	char id[GPU_ID_MAX], node[32];

	text_format(id, "pci-%s-p%u", card->pci, partition);
	text_format(node, "dri/renderD%u", 128 + index);
	assert_string_equal(gpu->is.id, id);
	check_text(id, gpu->is.pci, card->pci);
	check_text(id, gpu->is.uuid, card->uuid);
	check_text(id, gpu->node, node);
	check_text(id, gpu->fault, "");
}

static void eight_mi210_come_in_kfd_order_and_not_in_bus_order(void **state)
{
	static const struct card cards[] = {
		{ "0000:63:00.0", "GPU-1901ead3a2ecd4a6" },
		{ "0000:43:00.0", "GPU-51276ac12ce05db3" },
		{ "0000:03:00.0", "GPU-93bb3629c01aea1c" },
		{ "0000:26:00.0", "GPU-4344e78b718814cd" },
		{ "0000:e3:00.0", "GPU-aea834aa2723eb57" },
		{ "0000:c3:00.0", "GPU-a3781b5a10fcf54a" },
		{ "0000:83:00.0", "GPU-f83f06efb714e6cf" },
		{ "0000:a3:00.0", "GPU-c34ec50444dd0a6d" },
	};

	unpack("topo-mi210-xgmi-pcie", KFD "/topology");

	const struct snapshot *machine = sysroot_sample();

	assert_int_equal(machine->gpu_count, 8);
	for (unsigned int i = 0; i < 8; i++) {
		check_gpu(machine, i, &cards[i], 0);
		assert_false(machine->gpus[i].total_bytes.known); /* Its local_mem_size is 0. */
	}
	/* Its io_links join the first four, and the last four. */
	assert_string_equal(set_text(placement_choose(machine, set_of("0,1,2,3,5,6,7"), 4)).text,
			    "0,1,2,3");
	assert_string_equal(set_text(placement_choose(machine, set_of("0,2,3,7"), 2)).text, "2,3");
}

static void eight_mi300_in_cpx_mode_give_63_partitions(void **state)
{
	static const struct card cards[] = {
		{ "0000:05:00.0", "GPU-e3aa140f9a5f9e31" },
		{ "0000:27:00.0", "GPU-2250f807caf2231a" },
		{ "0000:47:00.0", "GPU-d802d560d4ba851d" },
		{ "0000:65:00.0", "GPU-a70757a01276547a" },
		{ "0000:85:00.0", "GPU-d465af38bcaa89bd" },
		{ "0000:a7:00.0", "GPU-bd5b5286da906cea" },
		{ "0000:c7:00.0", "GPU-b8f159dcba049de9" },
		{ "0000:e5:00.0", "GPU-dd197ad1b50577f6" },
	};

	unpack("topo-mi300-cpx", KFD);

	const struct snapshot *machine = sysroot_sample();

	assert_int_equal(machine->gpu_count, 63);
	for (unsigned int i = 0; i < 63; i++)
		check_gpu(machine, i, &cards[i / 8], i % 8);
}

static void two_nodes_at_one_address_get_ids_of_their_own(void **state)
{
	unpack("topology-parsing", KFD);

	const struct snapshot *machine = sysroot_sample();

	assert_int_equal(machine->gpu_count, 2);
	check_gpu(machine, 0, &(struct card){ "0000:19:00.0", "GPU-c34ec50444dd0a6c" }, 0);
	check_gpu(machine, 1, &(struct card){ "0000:19:00.0", "GPU-c34ec50444dd0a6d" }, 1);
	assert_int_equal(machine->gpus[0].total_bytes.value, 17163091968);
}

static void a_cards_own_files_give_its_memory_and_load(void **state)
{
	char card[PATH_MAX];

	text_format(card, "%s/amdgpu-sysfs/card0", captures);
	unpack("topo-mi210-xgmi-pcie", KFD "/topology");
	sysroot_link("sys/class/drm/renderD128", card);

	const struct gpu *gpu = &sysroot_sample()->gpus[0];

	assert_int_equal(gpu->total_bytes.value, 8573157376);
	assert_int_equal(gpu->used_bytes.value, 1490378752);
	assert_int_equal(gpu->utilization_percent.value, 4);
	assert_int_equal(gpu->gtt_total_bytes.value, 8573157376);
	assert_int_equal(gpu->gtt_used_bytes.value, 144560128);
	assert_int_equal(gpu->sensors.core_mhz.value, 852);
	assert_int_equal(gpu->sensors.memory_mhz.value, 167);
	assert_false(gpu->sensors.power_mw.known);	      /* The capture has no hwmon. */
	assert_string_equal(gpu->is.name, "AMD device 740f"); /* Its product_name is blank. */
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		sysroot_test(eight_mi210_come_in_kfd_order_and_not_in_bus_order),
		sysroot_test(eight_mi300_in_cpx_mode_give_63_partitions),
		sysroot_test(two_nodes_at_one_address_get_ids_of_their_own),
		sysroot_test(a_cards_own_files_give_its_memory_and_load),
	};
	const char *folder = getenv("GPUDIBS_TEST_CAPTURES");

	if (!folder || !*folder) {
		puts("Skipped: GPUDIBS_TEST_CAPTURES is not set.");
		return EXIT_SKIPPED;
	}
	if (!realpath(folder, captures)) {
		perror(folder);
		return EXIT_FAILURE;
	}
	return cmocka_run_group_tests(tests, NULL, NULL);
}
