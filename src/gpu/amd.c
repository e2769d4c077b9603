/* AMD GPUs, from sysfs. The vendor's libraries read these same files behind a changing ABI. */
#include <fcntl.h>
#include <inttypes.h>

#include "base/array.h"
#include "base/file.h"
#include "base/scoped.h"
#include "gpu/backend.h"
#include "gpu/hip_mask.h"
#include "gpu/kfd_topology.h"
#include "gpu/pci.h"

#define KFD_PATH "/sys/class/kfd/kfd"

/* Whoever opens /dev/kfd is listed on every GPU, often with a token allocation. */
#define TOKEN_BYTES (32 * MIB)
/* amdgpu counts its own reservation as used and does not say how large it is. */
#define MI300_RESERVATION_BYTES (320 * MIB)

struct client {
	pid_t pid;
	struct gpu_set queues; /* By device. */
};

struct amd {
	int kfd_fd;
	struct kfd_node *nodes;
	size_t node_count;
	struct client *clients;
	size_t client_count;
	bool clients_known;
};

static int amd_open(struct error *error, void **ret)
{
	scoped_free struct amd *amd = calloc(1, sizeof(*amd));
	char path[PATH_MAX];

	if (!amd)
		return error_set(error, -ENOMEM, "out of memory");
	text_format(path, "%s" KFD_PATH, backend_sysroot());

	scoped_fd int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	int r = fd < 0 ? -errno : kfd_topology_read(fd, &amd->nodes, &amd->node_count);

	if (r == -ENOENT || r == -ENOTDIR || r == -EACCES)
		return error_set(error, -ENODEV, "no %s", path);
	if (r < 0)
		return error_set(error, r, "cannot read %s: %s", path, strerror(-r));
	if (!amd->node_count) {
		free(amd->nodes);
		return error_set(error, -ENODEV, "KFD shows us no GPU");
	}

	amd->kfd_fd = take_fd(&fd);
	r = (int)amd->node_count;
	*ret = take_ptr(&amd);
	return r;
}

static ssize_t read_device_file(const struct kfd_node *node, const char *file, char *buffer,
				size_t size)
{
	char path[PATH_MAX];

	text_format(path, "%s/sys/class/drm/renderD%" PRIu64 "/device/%s", backend_sysroot(),
		    node->render_minor, file);

	ssize_t r = file_read(AT_FDCWD, path, buffer, size);

	if (r != -ENOENT)
		return r;
	text_format(path, "%s/sys/bus/pci/devices/%s/%s", backend_sysroot(),
		    pci_format(node->pci).text, file);
	return file_read(AT_FDCWD, path, buffer, size);
}

static struct reading read_device_number(const struct kfd_node *node, const char *file)
{
	struct reading reading = { 0 };
	char content[32];

	reading.known = read_device_file(node, file, content, sizeof(content)) > 0 &&
			parse_number(content, INT64_MAX, &reading.value) == 0;
	return reading;
}

static bool dev_has(const char *name)
{
	char path[PATH_MAX];

	text_format(path, "%s/dev/%s", backend_sysroot(), name);
	return access(path, F_OK) == 0;
}

static int amd_describe(void *backend, unsigned int device, struct gpu *gpu)
{
	const struct kfd_node *node = &((struct amd *)backend)->nodes[device];
	char name[sizeof(gpu->is.name)];

	/* A container that was given some of the render nodes still sees the whole topology. */
	text_format(gpu->node, "dri/renderD%" PRIu64, node->render_minor);
	if (!dev_has(gpu->node) && dev_has("dri"))
		return -EPERM;

	text_set(gpu->shared_node, "kfd");
	text_set(gpu->is.pci, pci_format(node->pci).text);
	text_format(gpu->is.id, "pci-%s-p%u", gpu->is.pci, node->partition);
	if (node->unique_id)
		text_format(gpu->is.uuid, "GPU-%016" PRIx64, node->unique_id);
	if (read_device_file(node, "product_name", name, sizeof(name)) > 0)
		text_set(gpu->is.name, text_trim(name));
	if (!*gpu->is.name)
		text_format(gpu->is.name, "AMD device %04" PRIx64, node->device_id);
	gpu->is.runtime_order = node->number + 1;
	gpu->host_pids = true;
	return 0;
}

static struct gpu_set read_queues(const struct amd *amd, int proc_fd, const char *pid)
{
	struct gpu_set devices = { 0 };
	uint64_t queue, gpu_id;
	char path[64];

	text_format(path, "%s/queues", pid);

	scoped_dir DIR *dir = file_open_dir(proc_fd, path);

	for (const char *name; dir && (name = file_next_numbered(dir, &queue));) {
		text_format(path, "%s/gpuid", name);
		if (file_read_number(dirfd(dir), path, &gpu_id) < 0)
			continue;
		for (unsigned int i = 0; i < amd->node_count && i < GPU_MAX; i++)
			if (amd->nodes[i].gpu_id == gpu_id)
				gpu_set_add(&devices, i);
	}
	return devices;
}

static void amd_begin(void *backend)
{
	struct amd *amd = backend;
	scoped_dir DIR *dir = file_open_dir(amd->kfd_fd, "proc");
	uint64_t pid;

	amd->client_count = 0;
	amd->clients_known = false;
	if (!dir)
		return;
	for (const char *name; (name = file_next_numbered(dir, &pid));) {
		struct client *client = array_push(&amd->clients, &amd->client_count);

		if (!client)
			return;
		*client = (struct client){ (pid_t)pid, read_queues(amd, dirfd(dir), name) };
	}
	amd->clients_known = true;
}

static bool list_clients(const struct amd *amd, unsigned int device, struct snapshot *snapshot)
{
	unsigned int index = snapshot->gpu_count - 1;
	uint64_t gpu_id = amd->nodes[device].gpu_id;
	char path[64];

	for (size_t i = 0; i < amd->client_count; i++) {
		const struct client *client = &amd->clients[i];
		struct reading vram = { 0 };

		text_format(path, "proc/%d/vram_%" PRIu64, client->pid, gpu_id);
		vram.known = file_read_number(amd->kfd_fd, path, &vram.value) == 0;
		if (!gpu_set_has(client->queues, device) && vram.value <= TOKEN_BYTES) {
			snapshot->gpus[index].overhead_bytes += vram.value;
			continue;
		}

		struct usage *usage = snapshot_note_usage(snapshot, index, client->pid);

		if (!usage)
			return false;
		usage->kinds = USAGE_COMPUTE;
		usage->memory_bytes = vram;
	}
	return amd->clients_known && (gpu_id || !amd->client_count);
}

static void amd_sample(void *backend, unsigned int device, unsigned int details,
		       struct snapshot *snapshot)
{
	const struct amd *amd = backend;
	const struct kfd_node *node = &amd->nodes[device];
	struct gpu *gpu = &snapshot->gpus[snapshot->gpu_count - 1];
	char path[64];

	text_format(path, "topology/nodes/%u", node->number);
	if (faccessat(amd->kfd_fd, path, F_OK, 0) < 0) {
		text_set(gpu->fault, "it is lost (gone from the KFD topology)");
		return;
	}

	gpu->processes_known = list_clients(amd, device, snapshot);
	gpu->process_load_unsupported = true;
	gpu->total_bytes = node->memory_bytes;
	if (node->partitioned)
		return; /* The device's own files speak for all its partitions together. */

	reading_raise(&gpu->total_bytes, read_device_number(node, "mem_info_vram_total"));
	gpu->used_bytes = read_device_number(node, "mem_info_vram_used");
	if (kfd_is_mi300(node))
		gpu->overhead_bytes += MI300_RESERVATION_BYTES;
	if (details & SAMPLE_UTILIZATION)
		gpu->utilization_percent = read_device_number(node, "gpu_busy_percent");
}

const struct backend_ops amd_backend = {
	.name = "amd",
	.open = amd_open,
	.describe = amd_describe,
	.begin = amd_begin,
	.sample = amd_sample,
	.read_mask = hip_mask_read,
	.write_mask = hip_mask_write,
};
