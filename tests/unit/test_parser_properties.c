/* What must hold of the drivers' files and the masks for any input, tried on seeded random ones. */
#include <inttypes.h>
#include <string.h>

#include "gpu/amd_sensors.h"
#include "gpu/backend.h"
#include "gpu/drm_load.h"
#include "gpu/kfd_topology.h"
#include "gpu/pci.h"
#include "unit.h"

#define ROUNDS 2000
#define LINE_COUNT 8
#define LINE_BYTES 64
#define FILE_BYTES 2048

static void join_shuffled(uint64_t *seed, char lines[LINE_COUNT][LINE_BYTES], char ret[FILE_BYTES])
{
	struct text text = text_start(ret, FILE_BYTES);

	for (size_t left = LINE_COUNT; left; left--) {
		char *line = lines[random_below(seed, left)];

		text_add(&text, "%s\n", line);
		memmove(line, lines[left - 1], LINE_BYTES);
	}
}

/* In one of the units in which it is exact. */
static struct label spell_size(uint64_t *seed, uint64_t bytes)
{
	static const char *const units[] = { "", " KiB", " MiB" };
	struct label label;
	size_t unit = 0;

	for (; unit < 2 && bytes % 1024 == 0 && random_below(seed, 4); unit++)
		bytes /= 1024;
	text_format(label.text, "%" PRIu64 "%s", bytes, units[unit]);
	return label;
}

struct client {
	uint64_t pci, id, device_bytes, host_bytes, busy_ns;
};

static struct client make_fdinfo(uint64_t *seed, char ret[FILE_BYTES])
{
	static const char *const gaps[] = { "\t", " \t", " ", "" };
	const char *gap = gaps[random_below(seed, ARRAY_SIZE(gaps))];
	char lines[LINE_COUNT][LINE_BYTES] = { "drm-driver:\txe", "drm-engine-capacity-gfx:\t3" };
	struct client client;

	client.pci = random_below(seed, UINT64_C(1) << 48);
	client.id = random_below(seed, UINT64_MAX);
	client.device_bytes = random_below(seed, MIB) << 10 * random_below(seed, 3);
	client.host_bytes = random_below(seed, MIB) << 10 * random_below(seed, 3);
	client.busy_ns = random_below(seed, UINT64_MAX);

	struct label device = spell_size(seed, client.device_bytes);
	struct label host = spell_size(seed, client.host_bytes);

	text_format(lines[2], "drm-pdev:%s%s", gap, pci_format(client.pci).text);
	text_format(lines[3], "drm-client-id:%s%" PRIu64, gap, client.id);
	text_format(lines[4], "drm-resident-vram:%s%s", gap, device.text);
	text_format(lines[5], "drm-memory-vram:%s%s", gap, device.text);
	text_format(lines[6], "drm-resident-gtt:%s%s", gap, host.text);
	text_format(lines[7], "drm-engine-gfx:%s%" PRIu64 " ns", gap, client.busy_ns);
	join_shuffled(seed, lines, ret);
	return client;
}

static void check_reading(const char *input, struct reading got, uint64_t wanted, bool whole)
{
	if (whole || got.known)
		check_int(input, got.known && got.value == wanted, true);
}

/* Whatever the order, units and spacing. Cut short, it gives fewer figures but no wrong one. */
static void fdinfo_gives_back_what_was_written(void **state)
{
	char fdinfo[FILE_BYTES];
	struct drm_stats stats;

	for (uint64_t round = 0, seed = 1; round < ROUNDS; round++) {
		struct client client = make_fdinfo(&seed, fdinfo);
		bool whole = round % 2;

		if (!whole)
			fdinfo[random_below(&seed, strlen(fdinfo))] = '\0';
		if (!drm_fdinfo_parse(fdinfo, &stats)) {
			check_int(fdinfo, whole, false);
			continue;
		}
		check_reading(fdinfo, stats.pci, client.pci, whole);
		check_reading(fdinfo, stats.client_id, client.id, whole);
		check_reading(fdinfo, stats.device_bytes, client.device_bytes, whole);
		check_reading(fdinfo, stats.host_bytes, client.host_bytes, whole);
		check_reading(fdinfo, stats.engines[0].busy_ns, client.busy_ns, whole);
	}
}

static void damaged_fdinfo_gives_no_impossible_load(void **state)
{
	struct drm_load load = { 0 };
	char fdinfo[FILE_BYTES];
	struct drm_stats stats;

	for (uint64_t round = 0, seed = 2; round < ROUNDS; round++) {
		make_fdinfo(&seed, fdinfo);
		random_damage(&seed, fdinfo, sizeof(fdinfo));
		if (!drm_fdinfo_parse(fdinfo, &stats))
			continue;
		drm_load_update(&load, &stats, (int64_t)round * 30 * MSEC);
		check_int(fdinfo, load.percent.value <= 100 && load.media_percent.value <= 100,
			  true);
	}
}

static void any_number_of_engines_and_regions_fits(void **state)
{
	char fdinfo[8192];
	struct text text = TEXT(fdinfo);
	struct drm_stats stats;

	text_add(&text, "drm-driver:\tfuture\n");
	for (int i = 0; i < 100; i++)
		text_add(&text, "drm-engine-e%d:\t1 ns\ndrm-total-r%d:\t1\n", i, i);
	assert_true(drm_fdinfo_parse(fdinfo, &stats));
	assert_in_range(stats.engine_count, 1, DRM_ENGINE_MAX);
}

/* However it wavers on the way, the loads add up to the highest value that it reaches. */
static void a_counter_is_charged_once(void **state)
{
	struct drm_stats stats = { .engine_count = 1, .engines = { { "gfx", 1, { true, 0 } } } };
	struct drm_load load = { 0 };
	uint64_t peak = 0, charged = 0;

	drm_load_update(&load, &stats, 0);
	for (uint64_t round = 1, seed = 3; round < ROUNDS; round++) {
		uint64_t percent = minus_or_zero(peak + random_below(&seed, 201), 100);

		peak = percent > peak ? percent : peak;
		stats.engines[0].busy_ns.value = percent * (SEC / 100);
		drm_load_update(&load, &stats, (int64_t)round * SEC);
		charged += load.percent.value;
	}
	assert_int_equal(charged, peak);
}

static void kfd_properties_give_back_what_was_written(void **state)
{
	char properties[FILE_BYTES];
	struct kfd_node node;

	for (uint64_t round = 0, seed = 4; round < ROUNDS; round++) {
		char lines[LINE_COUNT][LINE_BYTES] = { "simd_count 152", "domain_count 7",
						       "max_location_id 9", "simd_count_max 0" };
		uint64_t pci = random_below(&seed, UINT64_C(1) << 48);
		uint64_t partition = random_below(&seed, 8), id = random_below(&seed, UINT64_MAX);

		text_format(lines[4], "domain %" PRIu64, pci >> 16);
		text_format(lines[5], "location_id %" PRIu64, partition << 28 | (pci & 0xffff));
		text_format(lines[6], "unique_id %" PRIu64, id);
		join_shuffled(&seed, lines, properties);
		check_int(properties, kfd_parse_node(properties, &node), true);
		check_int(properties, node.pci, pci);
		check_int(properties, node.partition, partition);
		check_int(properties, node.unique_id, id);

		random_damage(&seed, properties, sizeof(properties));
		if (kfd_parse_node(properties, &node))
			check_int(properties, pci_parse(pci_format(node.pci).text, &pci), 0);
	}
}

static void no_two_kfd_nodes_get_the_same_id(void **state)
{
	struct kfd_node nodes[12];

	for (uint64_t round = 0, seed = 5; round < ROUNDS; round++) {
		row_foreach(node, nodes) {
			*node = (struct kfd_node){ .pci = random_below(&seed, 16) };
			node->partition = (unsigned int)random_below(&seed, 3);
			node->gfx_version = random_below(&seed, 2) ? 90402 : 90010;
		}
		kfd_group_partitions(nodes, ARRAY_SIZE(nodes));
		row_foreach(node, nodes)
			for (const struct kfd_node *other = nodes; other < node; other++)
				assert_false(other->pci == node->pci &&
					     other->partition == node->partition);
	}
}

static void a_damaged_clock_table_gives_no_clock_without_a_star(void **state)
{
	char levels[128];

	for (uint64_t round = 0, seed = 6; round < ROUNDS; round++) {
		text_set(levels, "S: 19Mhz \n0: 852Mhz \n1: 991Mhz *\n2: 1084Mhz \n");
		check_int(levels, amd_parse_level_mhz(levels).value, 991);
		random_damage(&seed, levels, sizeof(levels));
		check_int(levels, amd_parse_level_mhz(levels).known && !strchr(levels, '*'), false);
	}
}

static struct snapshot *make_machine(uint64_t *seed)
{
	struct snapshot *machine = machine_with(4, 4);
	bool integrated = random_below(seed, 2);

	machine_add_intel(machine, integrated, 3, 1 + (unsigned int)random_below(seed, 2));
	return machine;
}

static struct gpu_set visible(const struct snapshot *machine, unsigned int vendor)
{
	struct mask mask;

	mask_read(machine, vendor, &mask);
	check_int(mask.source, gpu_set_count(gpu_list_to_set(&mask.visible)), mask.visible.count);
	return gpu_list_to_set(&mask.visible);
}

static void inherit_damaged_masks(uint64_t *seed)
{
	static const char *const names[] = {
		"CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES",
		"GPU_DEVICE_ORDINAL",	"ZE_AFFINITY_MASK",    "ZE_ENABLE_PCI_ID_DEVICE_ORDER",
	};
	static const char *const values[] = {
		"1",	    "2,0,3,1", "0.1,1.0,2", "99999999999999999999,-1", NVIDIA_2 ",GPU-a1f",
		AMD_1 ",0",
	};
	char value[512];

	environment_is(random_below(seed, 2) ? "" : "ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE");
	row_foreach(name, names) {
		text_set(value, values[random_below(seed, ARRAY_SIZE(values))]);
		random_damage(seed, value, sizeof(value));
		if (random_below(seed, 2))
			setenv(*name, value, 1);
	}
}

static void any_mask_shows_only_its_vendors_gpus_and_each_once(void **state)
{
	for (uint64_t round = 0, seed = 7; round < ROUNDS; round++) {
		const struct snapshot *machine = make_machine(&seed);

		inherit_damaged_masks(&seed);
		for (unsigned int vendor = 0; vendor < VENDOR_COUNT; vendor++)
			assert_true(gpu_set_within(visible(machine, vendor),
						   snapshot_of_vendor(machine, vendor)));
	}
}

static void a_written_mask_shows_exactly_the_lease_whatever_was_inherited(void **state)
{
	for (uint64_t round = 0, seed = 8; round < ROUNDS; round++) {
		const struct snapshot *machine = make_machine(&seed);
		unsigned int own = (unsigned int)random_below(&seed, VENDOR_COUNT);
		struct gpu_list lease = { 0 };
		struct gpu_set seen = { 0 };

		gpu_set_foreach(gpu, snapshot_of_vendor(machine, own))
			if (random_below(&seed, 2))
				gpu_list_add(&lease, gpu);
		inherit_damaged_masks(&seed);

		enum mask_form form = random_below(&seed, 2) ? MASK_UUID : MASK_INDEX;

		assert_int_equal(
			lease.count ? mask_write(machine, &lease, form) : mask_write_none(), 0);
		for (unsigned int vendor = 0; vendor < VENDOR_COUNT; vendor++)
			seen = gpu_set_or(seen, visible(machine, vendor));
		assert_string_equal(set_text(seen).text, list_text(lease).text);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(fdinfo_gives_back_what_was_written),
		cmocka_unit_test(damaged_fdinfo_gives_no_impossible_load),
		cmocka_unit_test(any_number_of_engines_and_regions_fits),
		cmocka_unit_test(a_counter_is_charged_once),
		cmocka_unit_test(kfd_properties_give_back_what_was_written),
		cmocka_unit_test(no_two_kfd_nodes_get_the_same_id),
		cmocka_unit_test(a_damaged_clock_table_gives_no_clock_without_a_star),
		cmocka_unit_test(any_mask_shows_only_its_vendors_gpus_and_each_once),
		cmocka_unit_test(a_written_mask_shows_exactly_the_lease_whatever_was_inherited),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
