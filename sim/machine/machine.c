#include "machine/machine.h"

#include <inttypes.h>
#include <string.h>

#include "base/quantity.h"
#include "base/scoped.h"
#include "base/text.h"

enum {
	H100,
	H200,
	H100_PCIE,
	A100,
	V100,
	T4,
	RTX_4090,
	MI210
};

#define NVIDIA(name, pci_device, capability, idle_watts, max_watts, mib, reserved_bytes, has_mig) \
	{                                                                                         \
		VENDOR_NVIDIA, name, pci_device, capability, idle_watts, max_watts, MIB *(mib),   \
			reserved_bytes, has_mig                                                   \
	}

/* The H200's memory is as measured. The other figures are typical ones. */
static const struct model models[] = {
	[H100] = NVIDIA("NVIDIA H100 80GB HBM3", 0x2330, 90, 70, 700, 81559, 480 * MIB, true),
	[H200] = NVIDIA("NVIDIA H200", 0x2335, 90, 75, 700, 143771, 644939776, true),
	[H100_PCIE] = NVIDIA("NVIDIA H100 PCIe", 0x2331, 90, 50, 350, 81559, 480 * MIB, true),
	[A100] = NVIDIA("NVIDIA A100-PCIE-40GB", 0x20f1, 80, 35, 250, 40960, 520 * MIB, true),
	[V100] = NVIDIA("Tesla V100-PCIE-32GB", 0x1db6, 70, 25, 250, 32768, 274 * MIB, false),
	[T4] = NVIDIA("Tesla T4", 0x1eb8, 75, 10, 70, 15360, 448 * MIB, false),
	[RTX_4090] =
		NVIDIA("NVIDIA GeForce RTX 4090", 0x2684, 89, 20, 450, 24564, 480 * MIB, false),
	[MI210] = { VENDOR_AMD, "AMD Instinct MI210", 0x740f, 90, 40, 300, 65520 * MIB, 10 * MIB,
		    false },
};

/* A fixed scramble: identities look random, yet are the same at every run. */
static uint64_t scramble(uint64_t seed)
{
	for (int round = 0; round < 3; round++) {
		seed = (seed + 1) * UINT64_C(0x9e3779b97f4a7c15);
		seed ^= seed >> 29;
	}
	return seed;
}

static const char *const model_names[ARRAY_SIZE(models)] = {
	[H100] = "h100", [H200] = "h200", [H100_PCIE] = "h100-pcie", [A100] = "a100",
	[V100] = "v100", [T4] = "t4",	  [RTX_4090] = "rtx4090",    [MI210] = "mi210",
};

static void make_uuid(struct gpu *gpu, const char *kind)
{
	uint64_t low = scramble(gpu->unique_id);
	uint64_t high = gpu->unique_id;

	text_format(gpu->id,
		    "%s-%08" PRIx64 "-%04" PRIx64 "-%04" PRIx64 "-%04" PRIx64 "-%012" PRIx64, kind,
		    high >> 32, high >> 16 & 0xffff, high & 0xffff, low >> 48, low << 16 >> 16);
}

static void identify_nvidia(struct gpu *gpu, unsigned int index)
{
	gpu->bus = 0x18 + 3 * index;
	gpu->minor = index;
	make_uuid(gpu, "GPU");
}

static void identify_amd(struct gpu *gpu, unsigned int rank)
{
	/* KFD's order on a real server with eight MI210. */
	static const unsigned int buses[] = { 0x63, 0x43, 0x03, 0x26, 0xe3, 0xc3, 0x83, 0xa3 };

	gpu->bus = buses[rank % 8] + rank / 8;
	gpu->minor = 128 + rank;
	gpu->kfd_id = 1000 + (rank + 1) * 20743 % 64000;
	text_format(gpu->id, "pci-0000:%02x:00.0-p0", gpu->bus);
}

static void plug(struct machine *machine, int model, unsigned int count)
{
	unsigned int first = gpu_set_count(machine_gpus_of(machine, models[model].vendor));

	for (unsigned int rank = first; rank < first + count; rank++) {
		unsigned int index = machine->gpu_count++;
		struct gpu *gpu = &machine->gpus[index];
		/* Unique in its first digit among 16 GPUs, and in its first two among all. */
		uint64_t lead = (index * 7 + 3) % 16 << 4 | (index / 16 + index % 16 * 5 + 10) % 16;

		gpu->model = models[model];
		gpu->unique_id = lead << 56 | scramble(gpu->model.pci_device << 8 | index) >> 8;
		if (gpu->model.vendor == VENDOR_NVIDIA)
			identify_nvidia(gpu, index);
		else
			identify_amd(gpu, rank);
	}
}

static int check_room(const struct machine *machine, struct error *error)
{
	if (machine->gpu_count == GPU_MAX)
		return error_set(error, -E2BIG, "a machine holds %d GPUs, MIG instances included",
				 GPU_MAX);
	return 0;
}

int machine_plug(struct machine *machine, const char *model, struct error *error)
{
	char buffer[256];
	struct text choices = TEXT(buffer);

	if (check_room(machine, error) < 0)
		return -E2BIG;
	for (size_t i = 0; i < ARRAY_SIZE(models); i++) {
		if (strcmp(model, model_names[i]) == 0) {
			plug(machine, (int)i, 1);
			return (int)machine->gpu_count - 1;
		}
		text_separate(&choices, ", ");
		text_add(&choices, "%s", model_names[i]);
	}
	return error_set(error, -EINVAL, "there is no model '%s'; choose from %s", model, buffer);
}

int machine_split(struct machine *machine, unsigned int parent, const char *profile,
		  struct error *error)
{
	struct gpu *card = &machine->gpus[parent];
	unsigned int rank = gpu_set_count(card->instances);
	const char *size = strrchr(profile, '.');
	uint64_t total_bytes;

	if (!size || parse_size(size + 1, &total_bytes) < 0)
		return error_set(error, -EINVAL, "'%s' is not a MIG profile, such as 1g.10gb",
				 profile);
	if (card->model.vendor != VENDOR_NVIDIA || rank == INSTANCE_MAX)
		return error_set(error, -EINVAL, "only NVIDIA GPUs have MIG instances, up to %u",
				 INSTANCE_MAX);
	if (check_room(machine, error) < 0)
		return -E2BIG;

	unsigned int index = machine->gpu_count++;
	struct gpu *instance = &machine->gpus[index];

	*instance = (struct gpu){
		.model = card->model,
		.minor = card->minor,
		.unique_id = scramble(card->unique_id + rank + 1),
		.missing_sensors = SENSORS_ON_CHIP,
		.is_instance = true,
		.parent = parent,
		.gpu_instance = rank + 1,
	};
	instance->model.total_bytes = total_bytes;
	instance->model.reserved_bytes = 0;
	text_format(instance->model.name, "%s MIG %s", card->model.name, profile);
	make_uuid(instance, "MIG");
	card->instances |= GPU_BIT(index);
	return (int)index;
}

static void plug_mig(struct machine *machine, struct error *error)
{
	static const char *const profiles[] = { "3g.40gb", "2g.20gb", "1g.10gb", "1g.10gb" };

	plug(machine, H100, 2);
	for (size_t i = 0; i < ARRAY_SIZE(profiles); i++)
		(void)machine_split(machine, 0, profiles[i], error);
}

/* Index, CUDA ordinal (3, 0, 2, 1) and minor number are three different numberings. */
static void plug_mixed(struct machine *machine)
{
	static const struct {
		int model;
		unsigned int minor;
	} cards[] = { { V100, 1 }, { H100_PCIE, 3 }, { T4, 0 }, { A100, 2 } };

	for (size_t i = 0; i < ARRAY_SIZE(cards); i++) {
		plug(machine, cards[i].model, 1);
		machine->gpus[i].minor = cards[i].minor;
	}
}

static bool plug_uniform(struct machine *machine, const char *name)
{
	char *kind;
	unsigned long count = strtoul(name, &kind, 10);
	int model = strcmp(kind, "xh100") == 0	  ? H100
		    : strcmp(kind, "xh200") == 0  ? H200
		    : strcmp(kind, "xmi210") == 0 ? MI210
						  : -1;

	if (model < 0 || count < 1 || count > GPU_MAX)
		return false;
	plug(machine, model, (unsigned int)count);
	return true;
}

int machine_assemble(struct machine *machine, const char *name, struct error *error)
{
	text_set(machine->name, name);
	if (strcmp(name, "mixed") == 0) {
		plug_mixed(machine);
	} else if (strcmp(name, "desktop") == 0) {
		plug(machine, RTX_4090, 1);
		machine->has_display = true;
	} else if (strcmp(name, "mig") == 0) {
		plug_mig(machine, error);
	} else if (strcmp(name, "hybrid") == 0) {
		plug(machine, H100, 2);
		plug(machine, MI210, 2);
	} else if (strcmp(name, "none") != 0 && !plug_uniform(machine, name)) {
		return error_set(error, -EINVAL,
				 "there is no machine '%s'; `gpudibs-sim machines` lists them",
				 name);
	}
	return 0;
}

void machine_print_catalogue(FILE *stream)
{
	fputs("8xh100   eight NVIDIA H100 (the default); Nxh100 for any N from 1 to 64\n"
	      "8xh200   eight NVIDIA H200; Nxh200 likewise\n"
	      "4xmi210  four AMD MI210, whose KFD order is not their PCI order; Nxmi210 likewise\n"
	      "mixed    V100, H100, T4 and A100, whose CUDA order is not their PCI order\n"
	      "desktop  one GeForce RTX 4090 with an idle X server\n"
	      "mig      two H100, the first split into four MIG instances\n"
	      "hybrid   two H100 and two MI210\n"
	      "none     no GPU and no driver\n",
	      stream);
}

uint64_t machine_sharers_of(const struct machine *machine, unsigned int index)
{
	const struct gpu *gpu = &machine->gpus[index];
	uint64_t sharers = GPU_BIT(index);

	gpu_set_foreach(other, machine->gpus[machine_card_of(machine, index)].instances)
		if (!gpu->is_instance || machine->gpus[other].gpu_instance == gpu->gpu_instance)
			sharers |= GPU_BIT(other);
	return sharers;
}

uint64_t machine_gpus_of(const struct machine *machine, enum vendor vendor)
{
	uint64_t gpus = 0;

	for (unsigned int i = 0; i < machine->gpu_count; i++)
		if (machine->gpus[i].model.vendor == vendor && !machine->gpus[i].is_instance)
			gpus |= GPU_BIT(i);
	return gpus;
}

int machine_parse_index(const struct machine *machine, const char *text, struct error *error)
{
	uint64_t index;

	if (parse_number(text, GPU_MAX, &index) < 0 || index >= machine->gpu_count)
		return error_set(error, -ENODEV,
				 "there is no GPU '%s': machine %s has %u, numbered from 0", text,
				 machine->name, machine->gpu_count);
	return (int)index;
}
