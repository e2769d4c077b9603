#include "driver/device.h"

#include <inttypes.h>

#include "base/text.h"
#include "machine/node.h"

/* Relative to /sys. */
#define PCI_DIR "devices/pci0000:00/%s"

void device_enter(struct tree *tree, const struct gpu *gpu, const char *below)
{
	tree_enter(tree, SYSROOT "/sys/" PCI_DIR "%s", gpu_address(gpu).text, below);
}

static void add_pci_device(struct tree *tree, const struct gpu *gpu)
{
	const struct model *model = &gpu->model;
	unsigned int vendor = model_pci_vendor(model);
	struct label address = gpu_address(gpu);

	device_enter(tree, gpu, "");
	tree_write(tree, "vendor", "0x%04x\n", vendor);
	tree_write(tree, "device", "0x%04x\n", model->pci_device);
	tree_write(tree, "subsystem_vendor", "0x%04x\n", vendor);
	tree_write(tree, "subsystem_device", "0x0c34\n");
	tree_write(tree, "revision", "0x02\n");
	tree_write(tree, "class", "0x038000\n");
	tree_write(tree, "numa_node", "%u\n", gpu_numa_node(gpu));
	tree_write(tree, "uevent", "DRIVER=%s\nPCI_ID=%04X:%04X\nPCI_SLOT_NAME=%s\n",
		   model_driver_name(model), vendor, model->pci_device, address.text);
	tree_link(tree, "driver", "../../../bus/pci/drivers/%s", model_driver_name(model));

	tree_enter(tree, SYSROOT "/sys/bus/pci/devices");
	tree_link(tree, address.text, "../../../" PCI_DIR, address.text);
	tree_enter(tree, SYSROOT "/sys/bus/pci/drivers/%s", model_driver_name(model));
	tree_link(tree, address.text, "../../../../" PCI_DIR, address.text);
}

static void add_minor(struct tree *tree, const struct gpu *gpu, const char *kind,
		      unsigned int minor)
{
	const char *bus = gpu->partition ? "platform" : "pci0000:00";
	struct label parent = gpu_address(gpu);
	char name[16];

	if (gpu->partition)
		text_format(parent.text, "amdgpu_xcp_%u", device_card_minor(gpu));
	text_format(name, "%s%u", kind, minor);
	tree_enter(tree, SYSROOT "/sys/devices/%s/%s/drm/%s", bus, parent.text, name);
	tree_write(tree, "dev", "226:%u\n", minor);
	tree_link(tree, "device", "../../../%s", parent.text);
	tree_enter(tree, SYSROOT "/sys/class/drm");
	tree_link(tree, name, "../../devices/%s/%s/drm/%s", bus, parent.text, name);
}

void device_add(struct tree *tree, const struct gpu *gpu)
{
	if (!gpu->partition)
		add_pci_device(tree, gpu);
	add_minor(tree, gpu, "card", device_card_minor(gpu));
	add_minor(tree, gpu, "renderD", gpu->minor);
	tree_enter(tree, SYSROOT "/dev/dri");
	tree_node(tree, node_of_gpu(gpu).path);
}

void device_show(struct tree *tree, const struct gauge *gauge, struct reading reading)
{
	char path[512];

	text_format(path, "%s/%s", tree->prefix, gauge->file);
	if (reading.known)
		tree_replace(tree, gauge->file, "%" PRIu64 "\n", reading.value * gauge->factor);
	else
		tree_remove(tree->dir_fd, path);
}

struct reading device_read(const struct world *world, const struct machine *machine,
			   unsigned int index, enum sensor sensor)
{
	struct reading reading = { 0 };

	reading.known = world_read(world, machine, index, sensor, &reading.value) == 0;
	return reading;
}
