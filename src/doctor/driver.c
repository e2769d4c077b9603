/* Whether the drivers answer, and whether a card on the bus lacks one. */
#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "base/scoped.h"
#include "doctor/doctor.h"
#include "gpu/backend.h"
#include "gpu/drm_sysfs.h"

#define NAME "driver"
#define PCI_CLASS_DISPLAY 0x03
#define PCI_CLASS_ACCELERATOR 0x12

struct card {
	const struct backend_ops *vendor; /* NULL if there is no such card. */
	char address[NAME_MAX + 1];
	bool has_driver;
};

static unsigned long read_hex(int dir_fd, const char *name)
{
	char content[16];

	return file_read(dir_fd, name, content, sizeof(content)) > 0 ? strtoul(content, NULL, 16)
								     : 0;
}

/* A card of a vendor of which we have no GPU; one with no driver, if there is one. */
static struct card find_unused_card(const struct snapshot *machine)
{
	scoped_fd int bus_fd = drm_sysfs_open("bus/pci/devices");
	scoped_dir DIR *dir = file_open_dir(bus_fd, ".");
	struct card card = { .has_driver = true };

	for (const char *name; dir && card.has_driver && (name = file_next(dir));) {
		scoped_fd int fd = openat(bus_fd, name, O_PATH | O_DIRECTORY | O_CLOEXEC);
		unsigned long class = read_hex(fd, "class") >> 16, maker = read_hex(fd, "vendor");

		for (unsigned int vendor = 0; vendor < VENDOR_COUNT; vendor++) {
			const struct backend_ops *ops = backends[vendor];

			if (maker != ops->pci_vendor || ops->last_resort ||
			    (class != PCI_CLASS_DISPLAY && class != PCI_CLASS_ACCELERATOR) ||
			    gpu_set_count(snapshot_of_vendor(machine, vendor)))
				continue;
			card.vendor = ops;
			card.has_driver = faccessat(fd, "driver", F_OK, 0) == 0;
			text_set(card.address, name);
		}
	}
	return card;
}

static void list_drivers(const struct snapshot *machine, struct text *text)
{
	for (unsigned int gpu = 0; gpu < machine->gpu_count; gpu++) {
		if (strstr(text->data, machine->gpus[gpu].driver))
			continue;
		text_separate(text, ", ");
		text_add(text, "%s", machine->gpus[gpu].driver);
	}
}

static const char *remedy_for(int result)
{
	switch (-result) {
	case EPROTO:
		return "sudo reboot";
	case EINVAL:
		return "unset GPUDIBS_DRIVER_TIMEOUT";
	case ETIME:
		return "GPUDIBS_DRIVER_TIMEOUT=60s gpudibs doctor; if it still hangs, sudo reboot";
	default:
		return "sudo dmesg | grep -iE 'nvrm|amdgpu'; if that shows a fault, sudo reboot";
	}
}

void doctor_check_driver(struct checks *checks, const struct snapshot *machine, int result,
			 const struct error *error)
{
	char buffer[256];
	struct text text = TEXT(buffer);

	if (result < 0 && result != -ENODEV) {
		checks_add(checks, NAME, CHECK_FAIL, remedy_for(result), "%s", error->text);
		return;
	}

	struct card card = find_unused_card(machine);

	if (!card.has_driver) {
		text_add(&text,
			 "sudo modprobe $(cat /sys/bus/pci/devices/%s/modalias); if that "
			 "fails, install the vendor's driver",
			 card.address);
		checks_add(checks, NAME, CHECK_WARN, buffer, "the %s card at %s has no driver",
			   card.vendor->name, card.address);
	} else if (result < 0 && card.vendor) {
		checks_add(
			checks, NAME, CHECK_WARN,
			"install the vendor's driver with its libraries; for a container, docker "
			"run --gpus all (NVIDIA) or --device /dev/kfd --device /dev/dri (AMD)",
			"there is an %s card at %s, but %s", card.vendor->name, card.address,
			error->text);
	} else if (result < 0) {
		checks_add(checks, NAME, CHECK_WARN, "gpudibs-sim -- gpudibs doctor", "%s",
			   error->text);
	} else {
		list_drivers(machine, &text);
		checks_add(checks, NAME, CHECK_PASS, NULL, "%s", *buffer ? buffer : "it starts");
	}
}
