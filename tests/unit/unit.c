#include "unit.h"

#include <inttypes.h>
#include <string.h>

#include "gpu/backend.h"

void check_int_at(const char *file, int line, const char *input, int64_t got, int64_t wanted)
{
	if (got == wanted)
		return;
	print_error("for \"%s\": got %" PRId64 ", wanted %" PRId64 "\n", input, got, wanted);
	_fail(file, line);
}

void check_text_at(const char *file, int line, const char *input, const char *got,
		   const char *wanted)
{
	if (got && strcmp(got, wanted) == 0)
		return;
	print_error("for \"%s\": got \"%s\", wanted \"%s\"\n", input, got ?: "(null)", wanted);
	_fail(file, line);
}

void check_contains_at(const char *file, int line, const char *input, const char *got,
		       const char *part)
{
	if (strstr(got, part))
		return;
	print_error("for \"%s\": got \"%s\", which lacks \"%s\"\n", input, got, part);
	_fail(file, line);
}

static struct gpu *add_gpu(struct snapshot *machine, const char *vendor)
{
	unsigned int index = machine->gpu_count++;
	struct gpu *gpu = &machine->gpus[index];

	*gpu = (struct gpu){
		.is = { .vendor = (unsigned int)backend_find(vendor), .runtime_order = index + 1 },
		.sampled = true,
		.processes_known = true,
		.total_bytes = reading_of(80 * GIB),
		.used_bytes = reading_of(0),
	};
	text_format(gpu->is.pci, "%04x:%02x:00.0", (0x1a + index) >> 8, (0x1a + index) & 0xff);
	text_format(gpu->is.name, "%s card", vendor);
	return gpu;
}

struct snapshot *machine_with(unsigned int nvidia_count, unsigned int amd_count)
{
	static const char *const nvidia[] = { NVIDIA_0, NVIDIA_1, NVIDIA_2, NVIDIA_3 };
	static const char *const amd[] = { AMD_0, AMD_1, AMD_2, AMD_3 };
	static struct snapshot machine;

	machine.gpu_count = machine.usage_count = 0;
	for (unsigned int i = 0; i < nvidia_count; i++) {
		struct gpu_identity *gpu = &add_gpu(&machine, "nvidia")->is;

		if (i < ARRAY_SIZE(nvidia))
			text_set(gpu->uuid, nvidia[i]);
		else
			text_format(gpu->uuid, "GPU-f%07x-ffff-4a5b-8c6d-0123456789ab", i);
		text_set(gpu->id, gpu->uuid);
	}
	for (unsigned int i = 0; i < amd_count; i++) {
		struct gpu_identity *gpu = &add_gpu(&machine, "amd")->is;

		text_set(gpu->uuid, i < ARRAY_SIZE(amd) ? amd[i] : "");
		text_format(gpu->id, "pci-%s-p0", gpu->pci);
	}
	return &machine;
}

void machine_add_intel(struct snapshot *machine, bool integrated, unsigned int card_count,
		       unsigned int tiles)
{
	if (integrated)
		add_gpu(machine, "intel")->is.integrated = true;
	while (card_count--)
		add_gpu(machine, "intel")->is.extra_tiles = tiles - 1;
}

uint64_t random_below(uint64_t *seed, uint64_t bound)
{
	uint64_t bits = *seed += UINT64_C(0x9e3779b97f4a7c15);

	bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
	return (bits ^ bits >> 31) % bound;
}

void random_damage(uint64_t *seed, char *string, size_t size)
{
	static const char awkward[] = "\n\t :,.-%*09\xff";

	for (uint64_t blows = 1 + random_below(seed, 4); blows && *string; blows--) {
		size_t length = strlen(string), at = random_below(seed, length);
		size_t span = random_below(seed, length - at) + 1;
		uint64_t blow = random_below(seed, 8);

		if (blow == 0)
			string[at] = '\0';
		else if (blow < 3 && length + span < size)
			memmove(string + at + span, string + at, length - at + 1);
		else if (blow < 6)
			string[at] = awkward[random_below(seed, sizeof(awkward) - 1)];
		else
			string[at] = (char)(1 + random_below(seed, 255));
	}
}

struct gpu_list list_of(const char *indices)
{
	struct gpu_list list = { 0 };

	for (char *end; indices && *indices; indices = end + (*end == ',')) {
		gpu_list_add(&list, (unsigned int)strtoul(indices, &end, 10));
		assert_ptr_not_equal(end, indices);
	}
	return list;
}

struct gpu_set set_of(const char *indices)
{
	struct gpu_list list = list_of(indices);

	return gpu_list_to_set(&list);
}

struct label list_text(struct gpu_list list)
{
	struct label label;
	struct text text = TEXT(label.text);

	for (unsigned int i = 0; i < list.count; i++)
		text_add(&text, "%s%u", i ? "," : "", list.gpus[i]);
	return label;
}

struct label set_text(struct gpu_set set)
{
	return list_text(gpu_list_from_set(set));
}

void environment_is(const char *assignments)
{
	char copy[512];

	text_set(copy, assignments);
	clearenv();
	setenv("CUDA_MPS_PIPE_DIRECTORY", "/dev/null", 1);
	for (char *rest = copy, *value; (value = strsep(&rest, " ")) && *value;) {
		const char *name = strsep(&value, "=");

		assert_int_equal(setenv(name, value ?: "", 1), 0);
	}
}

const char *variable(const char *name)
{
	return getenv(name) ?: "unset";
}

void check_mask(const struct snapshot *machine,
		void (*filter)(const struct snapshot *, const char *, struct gpu_list *),
		const struct mask_case *row)
{
	struct gpu_list gpus = gpu_list_from_set(gpu_set_first(machine->gpu_count));

	filter(machine, row->value, &gpus);
	check_text(row->value, list_text(gpus).text, row->visible);
}
