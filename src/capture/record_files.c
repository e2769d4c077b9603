/*
 * The files that the back ends read. Only those are read: others in sysfs wake a GPU, start a
 * reset or hold its serial number. Links are kept as links, and files under their real paths.
 */
#include <fcntl.h>
#include <fnmatch.h>

#include "base/clock.h"
#include "base/file.h"
#include "capture/record.h"
#include "gpu/backend.h"
#include "gpu/drm_fdinfo.h"
#include "gpu/drm_sysfs.h"
#include "gpu/intel_card.h"
#include "gpu/kfd_topology.h"
#include "gpu/pci.h"

#define KFD "sys/class/kfd/kfd"
#define FILE_BYTES 8192
#define LINKS_MAX 16

static const char *const of_machine[] = {
	"dev/nvidia[0-9]*",
	"dev/nvidiactl",
	"dev/nvidia-uvm",
	"dev/dxg",
	"dev/kfd",
	"dev/dri/renderD*",
	"dev/dri/card*",
	KFD "/topology/nodes/*/properties",
	KFD "/topology/nodes/*/gpu_id",
	KFD "/topology/nodes/*/mem_banks/0/properties",
	KFD "/proc/*/vram_*",
	KFD "/proc/*/queues/*/gpuid",
	NULL,
};

static const char *const of_any_card[] = { "class", "vendor", "driver", "numa_node", NULL };

static const char *const of_device[] = {
	"driver",
	"vendor",
	"device",
	"product_name",
	"current_compute_partition",
	"power/runtime_status",
	"mem_info_vram_total",
	"mem_info_vram_used",
	"mem_info_gtt_total",
	"mem_info_gtt_used",
	"tile[0-9]",
	"drm/card*/card*/enabled",
	"drm/card*/gt/gt[0-9]",
	"drm/card*/lmem_*_bytes",
	NULL,
};

static const char *const of_waking_device[] = {
	"gpu_busy_percent",
	"hwmon/hwmon*/energy[12]_input",
	"hwmon/hwmon*/freq[12]_input",
	"hwmon/hwmon*/temp[12]_input",
	"hwmon/hwmon*/power[12]_max",
	"hwmon/hwmon*/power1_average",
	"hwmon/hwmon*/power1_input",
	"hwmon/hwmon*/power1_cap",
	"pp_dpm_[sm]clk",
	"drm/card*/gt_act_freq_mhz",
	"drm/card*/gt/gt0/throttle_reason_*",
	"tile0/gt0/freq0/act_freq",
	"tile0/gt0/freq0/throttle/reason_*",
	NULL,
};

/* From the root, with no link in it and no slash before it. */
struct path {
	char text[1024];
};

struct full_path {
	char text[PATH_MAX];
};

static struct full_path locate(const char *path)
{
	struct full_path full;

	text_format(full.text, "%s/%s", text_after(path, "proc/") ? "" : backend_sysroot(), path);
	return full;
}

bool record_is_counter(const char *path, const json_t *file)
{
	return json_object_get(file, "text") &&
	       (text_after(path, "proc/") || text_after(basename(path), "energy"));
}

static json_t *read_file(const char *path)
{
	char content[FILE_BYTES];
	ssize_t length = file_read(AT_FDCWD, locate(path).text, content, sizeof(content));
	json_t *file = length < 0 ? json_members({ "errno", json_integer(-length) })
				  : json_members({ "text", json_text(content) });

	if (record_is_counter(path, file))
		json_put(&file, "read_us", json_integer(clock_now_ns() / 1000));
	return file;
}

/* To open a node would wake its GPU, and set off the guard of a job there. */
static json_t *probe_node(const char *path)
{
	return access(locate(path).text, R_OK | W_OK) < 0
		       ? json_members({ "errno", json_integer(errno) })
		       : json_members({ "text", json_string("") });
}

static bool descend(struct interview *interview, struct path *path, const char *name, int links);

static bool follow(struct interview *interview, struct path *path, char *target, int links)
{
	while (target)
		if (!descend(interview, path, strsep(&target, "/"), links))
			return false;
	return true;
}

/* Records the entry @name of the directory @path. If it leads to a directory, goes there. */
static bool descend(struct interview *interview, struct path *path, const char *name, int links)
{
	struct path entry, target = { "" };
	struct stat status;

	if (strcmp(name, "..") == 0) {
		*(strrchr(path->text, '/') ?: path->text) = '\0';
		return true;
	}

	text_format(entry.text, "%s%s%s", path->text, *path->text ? "/" : "", name);
	if (lstat(locate(entry.text).text, &status) < 0)
		return false;
	if (S_ISDIR(status.st_mode)) {
		*path = entry;
		return true;
	}
	if (text_after(entry.text, "dev/")) {
		interview_answer(interview, entry.text, probe_node(entry.text));
		return false;
	}
	/* A link that no replay would accept is recorded as what reading it gives. */
	if (links && readlink(locate(entry.text).text, target.text, sizeof(target.text) - 1) > 0 &&
	    capture_link_stays_inside(entry.text, target.text)) {
		interview_answer(interview, entry.text,
				 json_members({ "link", json_text(target.text) }));
		return follow(interview, path, target.text, links - 1);
	}
	if (interview_ask(interview, entry.text))
		interview_answer(interview, entry.text, read_file(entry.text));
	return false;
}

static void note_directory(struct interview *interview, const struct path *path, int error)
{
	json_t *directory = json_members({ "directory", json_true() });

	if (error)
		json_put(&directory, "errno", json_integer(error));
	interview_answer(interview, path->text, directory);
}

/* Records all that @pattern matches below @path, and the directories that were searched. */
static void collect(struct interview *interview, struct path path, const char *pattern)
{
	const char *end = strchrnul(pattern, '/'), *rest = end + (*end == '/');
	char part[NAME_MAX + 1];

	text_format(part, "%.*s", (int)(end - pattern), pattern);
	if (*part && !strpbrk(part, "*[")) {
		struct path below = path;

		if (descend(interview, &below, part, LINKS_MAX))
			collect(interview, below, rest);
		else if (*path.text)
			note_directory(interview, &path, 0);
		return;
	}

	scoped_dir DIR *dir = file_open_dir(AT_FDCWD, locate(path.text).text);

	note_directory(interview, &path, dir || errno == ENOENT ? 0 : errno);
	for (const char *name; *part && dir && (name = file_next(dir));) {
		struct path below = path;

		if (fnmatch(part, name, 0) == 0 && descend(interview, &below, name, LINKS_MAX))
			collect(interview, below, rest);
	}
}

static void collect_all(struct interview *interview, const char *top, const char *const *patterns)
{
	char pattern[256];

	interview_change_topic(interview);
	for (; *patterns; patterns++) {
		text_format(pattern, "%s%s", top, *patterns);
		collect(interview, (struct path){ "" }, pattern);
	}
}

static void collect_device(struct interview *interview, const char *top)
{
	scoped_fd int fd = open(locate(top).text, O_PATH | O_DIRECTORY | O_CLOEXEC);

	collect_all(interview, top, of_device);
	if (!drm_sysfs_is_asleep(fd))
		collect_all(interview, top, of_waking_device);
}

/* Returns whether any has a driver that is read through sysfs and fdinfo. */
static bool collect_devices(struct interview *interview)
{
	scoped_dir DIR *dir = file_open_dir(AT_FDCWD, locate("sys/class/drm").text);
	scoped_fd int kfd_fd = open(locate(KFD).text, O_PATH | O_DIRECTORY | O_CLOEXEC);
	scoped_free struct kfd_node *nodes = NULL;
	scoped_free struct intel_card *cards = NULL;
	size_t node_count = 0, card_count = 0;
	char top[128];

	for (const char *name; dir && (name = file_next(dir));) {
		text_format(top, "sys/class/drm/%s/device/", name);
		if (text_after(name, "renderD"))
			collect_device(interview, top);
	}
	(void)intel_cards_find(&cards, &card_count);
	(void)kfd_topology_read(kfd_fd, &nodes, &node_count);
	for (size_t i = 0; i < node_count; i++) {
		text_format(top, "sys/bus/pci/devices/%s/", pci_format(nodes[i].pci).text);
		if (!i || nodes[i].pci != nodes[i - 1].pci)
			collect_device(interview, top);
	}
	return node_count || card_count;
}

/* Display controllers and accelerators, among which the doctor looks for one with no driver. */
static void collect_cards(struct interview *interview)
{
	scoped_dir DIR *dir = file_open_dir(AT_FDCWD, locate("sys/bus/pci/devices").text);
	char path[128], class[16];

	for (const char *name; dir && (name = file_next(dir));) {
		text_format(path, "%s/class", name);
		(void)file_read(dirfd(dir), path, class, sizeof(class));
		text_format(path, "sys/bus/pci/devices/%s/", name);
		if (text_after(class, "0x03") || text_after(class, "0x12"))
			collect_all(interview, path, of_any_card);
	}
}

static void collect_fdinfo(struct interview *interview, const struct drm_holder *holder)
{
	for (size_t i = 0; i < holder->descriptor_count && i < CAPTURE_DESCRIPTOR_MAX; i++) {
		const struct drm_descriptor *descriptor = &holder->descriptors[i];
		struct drm_stats stats;
		char path[64];

		text_format(path, "proc/%d/fdinfo/%d", holder->ref.pid, descriptor->fd);
		if (!interview_ask(interview, path))
			continue;

		scoped_json json_t *file = read_file(path);
		/* A file that only has the name of a node is none of our business. */
		bool is_drm = descriptor->is_device ||
			      drm_fdinfo_parse(json_get_text(file, "text"), &stats);

		interview_answer(interview, path, is_drm ? take_ptr(&file) : NULL);
	}
}

void record_files(struct interview *interview, const void *data)
{
	struct drm_holders holders = { 0 };

	(void)data;
	collect_all(interview, "", of_machine);
	collect_cards(interview);
	if (!collect_devices(interview))
		return;

	drm_holders_sweep(&holders);
	interview_change_topic(interview);
	for (size_t i = 0; i < holders.count; i++)
		collect_fdinfo(interview, &holders.all[i]);
}

void record_counters(struct interview *interview, const void *data)
{
	const char *path;
	json_t *file;

	json_object_foreach((json_t *)data, path, file)
		if (record_is_counter(path, file) && interview_ask(interview, path))
			interview_answer(interview, path, read_file(path));
}

void record_drm(struct interview *interview, const void *data)
{
	scoped_free struct intel_card *cards = NULL;
	struct drm_clients clients = { 0 };
	size_t count = 0;
	bool complete = true;

	(void)data;
	(void)intel_cards_find(&cards, &count);
	if ((!count && access(locate(KFD).text, F_OK) < 0) || !interview_ask(interview, "drm"))
		return;

	/* Only Intel's back end cares. */
	for (size_t i = 0; i < count; i++) {
		drm_clients_read(&clients, &cards[i].drm);
		complete &= drm_clients_complete(&clients, &cards[i].drm);
	}
	interview_answer(interview, "drm",
			 json_members({ "all_clients_visible",
					count ? json_boolean(complete) : json_null() }));
}
