/* What drivers say of a card: the files of Intel's and AMD's, of the PCI bus, and NVIDIA's texts.
 */
#include <string.h>

#include "doctor/doctor.h"
#include "fuzz.h"
#include "gpu/amd_card.h"
#include "gpu/backend.h"
#include "gpu/fence_nodes.h"
#include "gpu/intel_card.h"
#include "gpu/node_name.h"
#include "gpu/nvml_library.h"
#include "gpu/pci.h"
#include "lock/fit.h"

#define RENDER "sys/class/drm/renderD128/"
#define CARD "sys/bus/pci/devices/0000:03:00.0/"
#define DETAILS (SAMPLE_UTILIZATION | SAMPLE_ENERGY | SAMPLE_SENSORS | SAMPLE_HEALTH)

static struct snapshot snapshot;

static struct gpu *fresh_gpu(void)
{
	snapshot.gpu_count = 1;
	return memset(snapshot.gpus, 0, sizeof(struct gpu));
}

static const char *fill(const char *path, struct input *input)
{
	const char *text = input_text(input);

	write_text(path, text);
	return text;
}

/* A figure is the whole of a file's line, and never one that was cut short. */
static void require_figure(struct reading reading, const char *text)
{
	require(!reading.known ||
		(strchr(text, '\n') && reading.value == strtoull(text, NULL, 10)));
}

static void relink(const char *target, const char *path)
{
	(void)unlink(path);
	require(symlink(target, path) == 0);
}

static void try_intel(struct input *input, const char *driver)
{
	scoped_free struct intel_card *cards = NULL;
	const char *total = fill(CARD "drm/card1/lmem_total_bytes", input);
	struct gpu *gpu = fresh_gpu();
	size_t count;

	(void)fill(CARD "drm/card1/lmem_avail_bytes", input);
	(void)fill(CARD "device", input);
	(void)fill(CARD "hwmon/hwmon2/energy1_input", input);
	(void)fill(CARD "hwmon/hwmon2/power2_max", input);

	const char *status = fill(CARD "power/runtime_status", input);
	const char *enabled = fill(CARD "drm/card1/card1-DP-1/enabled", input);
	const char *clock = fill(CARD "drm/card1/gt_act_freq_mhz", input);

	write_text(CARD "tile0/gt0/freq0/act_freq", clock);
	write_text(RENDER "dev", "226:128\n");
	relink("../../../bus/pci/devices/0000:03:00.0", RENDER "device");
	relink(driver, CARD "driver");
	require(intel_cards_find(&cards, &count) == 0 && count == 1);
	intel_card_describe(cards, gpu);
	intel_card_read(cards, DETAILS, &snapshot);
	close(cards->fd);

	require_inert(gpu->is.name);
	require_figure(gpu->total_bytes, total);
	require_figure(gpu->sensors.core_mhz, clock);
	require(gpu->used_bytes.value <= gpu->total_bytes.value);
	require(gpu->drives_display == (strcmp(enabled, "enabled\n") == 0));
	require(strcmp(status, "suspended\n") != 0 || !gpu->energy_mj.known);
}

/* A list is any of its parts, and a name of one line is found by its own words. */
static void try_model(const char *name, const char *wanted)
{
	scoped_free char *first = strndup(wanted, strcspn(wanted, ","));
	const char *others = text_after(strchrnul(wanted, ','), ",");

	require(fit_name(name, wanted) == (fit_name(name, first) || fit_name(name, others)));
	require(!name[strspn(name, " \t-_,")] || strchr(name, ',') || fit_name(name, name));
}

static void try_amd(struct input *input)
{
	struct kfd_node node = { .render_minor = 129, .gfx_version = 90402 };
	const char *used = fill(CARD "mem_info_vram_used", input);
	const char *busy = fill(CARD "gpu_busy_percent", input);
	const char *mode = fill(CARD "current_compute_partition", input);
	struct gpu *gpu = fresh_gpu();

	(void)fill(CARD "mem_info_vram_total", input);
	(void)fill(CARD "product_name", input);
	write_text(CARD "mem_info_gtt_total", used);
	write_text(CARD "mem_info_gtt_used", busy);
	write_text(CARD "power/runtime_status", "active\n");
	require(pci_parse("0000:03:00.0", &node.pci) == 0);

	struct amd_card card = amd_card_open(&node);

	require(card.fd >= 0);
	amd_card_describe(&card, gpu);
	amd_card_read(&card, DETAILS, gpu);
	close(card.fd);

	require_figure(gpu->used_bytes, used);
	require_figure(gpu->utilization_percent, busy);
	require_figure(gpu->gtt_total_bytes, used);
	require_figure(gpu->gtt_used_bytes, busy);
	require(strcmp(mode, "SPX\n") != 0 || strcmp(busy, "97\n") != 0 ||
		gpu->utilization_percent.known);
	require(strcmp(mode, "CPX\n") != 0 || !gpu->used_bytes.known);
	require(*gpu->is.name && fit_sold_bytes(gpu->total_bytes.value) >= gpu->total_bytes.value);
	try_model(gpu->is.name, input_text(input));
}

static void try_bus(struct input *input)
{
	scoped(checks_clear) struct checks checks = { 0 };
	const char *vendor = fill(CARD "vendor", input), *class = fill(CARD "class", input);

	(void)unlink(CARD "driver");
	snapshot.gpu_count = 0;
	doctor_check_driver(&checks, &snapshot, -ENODEV, &(struct error){ "there is no GPU" });
	require(checks.count == 1);

	bool blamed = strstr(checks.items->detail, "has no driver");

	require(!blamed || strcasestr(vendor, "10de") || strstr(vendor, "1002") ||
		strstr(vendor, "8086"));
	require(blamed || strcmp(vendor, "0x10de\n") != 0 || strcmp(class, "0x030200\n") != 0);
}

static void try_nvidia(struct input *input)
{
	static struct fence fence;
	const char *table = fill("proc/driver/nvidia-caps/mig-minors", input);
	const char *version = input_text(input), *node = input_text(input);
	struct gpu *gpu = fresh_gpu();
	struct error error = { "" };
	unsigned int number;

	write_text("dev/nvidia0", "");
	write_text("dev/nvidia-uvm", "");
	write_text("dev/nvidia-caps/nvidia-cap12", "");
	write_text("dev/nvidia-caps/nvidia-cap13", "");
	*gpu = (struct gpu){ .is = { .has_parent = true, .gpu_instance = 1 }, .node = "nvidia0" };
	require(fence_init(&fence, &error) == 0);
	if (succeeded(fence_admit(&fence, &snapshot, 0, &error), &error))
		require(strstr(table, "gpu0/gi1/ci0/access ") && fence.last_mig_cap >= 12);

	require(!nvml_gives_host_pids(version) || !nvml_half_translates_pids(version));
	require(!text_after(version, "470.") || nvml_gives_host_pids(version));
	require(!text_after(version, "550.") || nvml_half_translates_pids(version));
	if (node_name_is(node, "nvidia", &number))
		require(number == strtoull(node + strlen("nvidia"), NULL, 10) &&
			fence_bars(&fence, node, &(struct stat){ 0 }) ==
				(strcmp(node, "nvidia0") != 0));
}

/* The first byte says which files follow. */
void fuzz(struct input *input)
{
	char kind;

	input_bytes(input, &kind, 1);
	if (kind == 'i' || kind == 'x')
		try_intel(input, kind == 'x' ? "../drivers/xe" : "../drivers/i915");
	else
		(kind == 'a' ? try_amd : kind == 'b' ? try_bus : try_nvidia)(input);
}
