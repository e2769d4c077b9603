#include "driver/kfd.h"

#include <errno.h>
#include <inttypes.h>

#include "base/text.h"
#include "driver/amdgpu.h"

/* Where a process's directory is built and taken apart, out of sight. */
#define BACKSTAGE "backstage"
#define COMPUTE_UNITS 104

struct name {
	char text[64];
};

static struct name numbered(const char *stem, unsigned int number)
{
	struct name name;

	text_format(name.text, "%s%u", stem, number);
	return name;
}

unsigned int kfd_listed_pid(const struct world *world, const struct machine *machine,
			    const struct client *client)
{
	if (!(client->demand.gpus & machine_gpus_of(machine, VENDOR_AMD)) ||
	    !(client->demand.contexts & CONTEXT_COMPUTE))
		return 0;
	return world_listed_pid(world, client);
}

static void add_usage(struct tree *tree, const struct gpu *gpu, uint64_t bytes,
		      unsigned int util_percent)
{
	tree_enter(tree, BACKSTAGE);
	tree_write(tree, numbered("vram_", gpu->kfd_id).text, "%" PRIu64 "\n", bytes);
	tree_write(tree, numbered("sdma_", gpu->kfd_id).text, "0\n");
	tree_enter(tree, BACKSTAGE "/stats_%u", gpu->kfd_id);
	tree_write(tree, "cu_occupancy", "%u\n", (COMPUTE_UNITS * util_percent + 99) / 100);
}

/* The kernel ends none of these three files with a newline. */
static void add_queue(struct tree *tree, const struct gpu *gpu, unsigned int queue)
{
	tree_enter(tree, BACKSTAGE "/queues/%u", queue);
	tree_write(tree, "gpuid", "%u", gpu->kfd_id);
	tree_write(tree, "type", "0");
	tree_write(tree, "size", "1048576");
}

int kfd_add_process(int dir_fd, const struct machine *machine, const struct demand *demand,
		    unsigned int pid)
{
	uint64_t amd = machine_gpus_of(machine, VENDOR_AMD);
	struct tree tree = { .dir_fd = dir_fd };
	unsigned int queues = 0;

	tree_enter(&tree, BACKSTAGE "/queues");
	tree_enter(&tree, BACKSTAGE);
	tree_write(&tree, "pasid", "%u\n", 32768 + pid % 32768);
	/* Opening /dev/kfd gives a process files for every GPU, used or not. */
	gpu_set_foreach(index, amd) {
		bool used = demand->gpus & GPU_BIT(index);

		add_usage(&tree, &machine->gpus[index], used ? demand->bytes : 0,
			  used ? demand->util_percent : 0);
		if (used && !demand->no_queue)
			add_queue(&tree, &machine->gpus[index], queues++);
	}

	if (tree.result == 0 &&
	    renameat(dir_fd, BACKSTAGE, dir_fd, numbered(KFD_DIR "/proc/", pid).text) < 0)
		tree.result = -errno;
	tree_remove(dir_fd, BACKSTAGE);
	return tree.result;
}

void kfd_remove_process(int dir_fd, unsigned int pid)
{
	renameat(dir_fd, numbered(KFD_DIR "/proc/", pid).text, dir_fd, BACKSTAGE);
	tree_remove(dir_fd, BACKSTAGE);
}
