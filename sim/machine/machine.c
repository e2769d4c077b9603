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
	MI210,
	MI300X,
	MI300X_CPX,
	RADEON_780M,
	ARC_A770,
	ARC_B580,
	UHD_770
};

#define NVIDIA(name, pci_device, capability, idle_watts, max_watts, mib, reserved_bytes, has_mig) \
	{                                                                                         \
		VENDOR_NVIDIA, name, pci_device, capability, idle_watts, max_watts, MIB *(mib),   \
			reserved_bytes, has_mig                                                   \
	}

#define AMD(model_name, id, gfx, idle, most, mib, reserved_mib, ...)                           \
	{                                                                                      \
		VENDOR_AMD, model_name, id,                                                    \
			.idle_watts = (idle), .max_watts = (most), .total_bytes = MIB * (mib), \
			.reserved_bytes = MIB * (reserved_mib), .gtt_bytes = MIB * 32768,      \
			.gfx_version = (gfx), __VA_ARGS__                                      \
	}

#define INTEL(model_name, id, idle, most, mib, ...)                                      \
	{                                                                                \
		VENDOR_INTEL, model_name, id, .idle_watts = (idle), .max_watts = (most), \
					      .total_bytes = MIB * (mib), __VA_ARGS__    \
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
	[MI210] = AMD("AMD Instinct MI210", 0x740f, 90010, 40, 300, 65520, 10),
	[MI300X] = AMD("AMD Instinct MI300X", 0x74a1, 90402, 130, 750, 196592, 283),
	[MI300X_CPX] =
		AMD("AMD Instinct MI300X", 0x74a1, 90402, 130, 750, 24574, 283, .partitions = 8),
	[RADEON_780M] = AMD("AMD Radeon 780M", 0x15bf, 110003, 5, 54, 512, 20, .integrated = true),
	[ARC_A770] = INTEL("Intel Arc A770", 0x56a0, 35, 190, 16288),
	[ARC_B580] = INTEL("Intel Arc B580", 0xe20b, 30, 190, 12216, .is_xe = true),
	[UHD_770] = INTEL("Intel UHD Graphics 770", 0x4680, 0, 0, 0, .integrated = true),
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
	[H100] = "h100",	   [H200] = "h200",
	[H100_PCIE] = "h100-pcie", [A100] = "a100",
	[V100] = "v100",	   [T4] = "t4",
	[RTX_4090] = "rtx4090",	   [MI210] = "mi210",
	[MI300X] = "mi300x",	   [MI300X_CPX] = "mi300x-cpx",
	[RADEON_780M] = "780m",	   [ARC_A770] = "a770",
	[ARC_B580] = "b580",	   [UHD_770] = "uhd770",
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

struct label gpu_address(const struct gpu *gpu)
{
	struct label address;

	text_format(address.text, "%04x:%02x:%02x.0", gpu->domain, gpu->bus, gpu->device);
	return address;
}

void gpu_name_by_address(struct gpu *gpu)
{
	text_format(gpu->id, "pci-%s-p%u", gpu_address(gpu).text, gpu->partition);
}

/* Before @gpu, in the same array, are the @rank other GPUs of its vendor. */
static void identify_amd(struct gpu *gpu, unsigned int rank)
{
	/* KFD's order on a real server with eight MI210. */
	static const unsigned int buses[] = { 0x63, 0x43, 0x03, 0x26, 0xe3, 0xc3, 0x83, 0xa3 };
	const struct gpu *last = rank ? gpu - 1 : NULL;

	gpu->bus = buses[rank % 8] + rank / 8;
	if (gpu->model.partitions && last && last->partition + 1 < last->model.partitions) {
		gpu->partition = last->partition + 1;
		gpu->domain = last->domain;
		gpu->bus = last->bus;
		gpu->device = last->device;
		gpu->unique_id = last->unique_id;
	}
	gpu->kfd_id = 1000 + (rank + 1) * 20743 % 64000;
	gpu_name_by_address(gpu);
}

static void identify_intel(struct gpu *gpu, unsigned int rank)
{
	gpu->domain = gpu->model.integrated ? 0 : 1;
	gpu->bus = gpu->model.integrated ? 0 : 3 + 3 * rank;
	gpu->device = gpu->model.integrated ? 2 : 0;
	gpu_name_by_address(gpu);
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
		gpu->minor = 127 + gpu_set_count(machine_drm_gpus(machine));
		if (gpu->model.vendor == VENDOR_NVIDIA)
			identify_nvidia(gpu, index);
		else if (gpu->model.vendor == VENDOR_AMD)
			identify_amd(gpu, rank);
		else
			identify_intel(gpu, rank);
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

/* Bridges join pairs, and the first two pairs hang on another processor than the last two. */
static void plug_bridged(struct machine *machine)
{
	plug(machine, A100, 8);
	for (unsigned int i = 0; i < 8; i++) {
		machine->gpus[i].fabric = 1 + i / 2;
		machine->gpus[i].bus += i / 4 * 0x80;
	}
}

/* As on a real server with eight. */
static void plug_hives(struct machine *machine)
{
	plug(machine, MI210, 8);
	for (unsigned int i = 0; i < 8; i++)
		machine->gpus[i].fabric = 1 + i / 4;
}

static bool plug_uniform(struct machine *machine, const char *name)
{
	char *kind;
	unsigned long count = strtoul(name, &kind, 10);
	int model = strcmp(kind, "xh100") == 0	   ? H100
		    : strcmp(kind, "xh200") == 0   ? H200
		    : strcmp(kind, "xmi210") == 0  ? MI210
		    : strcmp(kind, "xmi300x") == 0 ? MI300X
		    : strcmp(kind, "xa770") == 0   ? ARC_A770
		    : strcmp(kind, "xb580") == 0   ? ARC_B580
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
	} else if (strcmp(name, "bridged") == 0) {
		plug_bridged(machine);
	} else if (strcmp(name, "hives") == 0) {
		plug_hives(machine);
	} else if (strcmp(name, "desktop") == 0) {
		plug(machine, RTX_4090, 1);
		machine->has_display = true;
	} else if (strcmp(name, "mig") == 0) {
		plug_mig(machine, error);
	} else if (strcmp(name, "hybrid") == 0) {
		plug(machine, H100, 2);
		plug(machine, MI210, 2);
	} else if (strcmp(name, "cpx") == 0) {
		plug(machine, MI300X_CPX, 16);
	} else if (strcmp(name, "apu") == 0) {
		plug(machine, RADEON_780M, 1);
	} else if (strcmp(name, "laptop") == 0) {
		plug(machine, RTX_4090, 1);
		plug(machine, UHD_770, 1);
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
	      "cpx      two AMD MI300X of eight partitions each; Nxmi300x for whole ones\n"
	      "apu      one Radeon 780M, whose models live in GTT\n"
	      "2xa770   two Intel Arc A770, under i915; Nxa770 likewise\n"
	      "2xb580   two Intel Arc B580, under xe; Nxb580 likewise\n"
	      "laptop   one GeForce RTX 4090, and an Intel processor's graphics\n"
	      "mixed    V100, H100, T4 and A100, whose CUDA order is not their PCI order\n"
	      "bridged  eight A100 in NVLink pairs, on two NUMA nodes\n"
	      "hives    eight MI210 in two XGMI hives\n"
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

uint64_t machine_drm_gpus(const struct machine *machine)
{
	return machine_gpus_of(machine, VENDOR_AMD) | machine_gpus_of(machine, VENDOR_INTEL);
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
