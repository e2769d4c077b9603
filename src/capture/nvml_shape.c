#include "capture/nvml_shape.h"

#include <string.h>

#include "base/text.h"

#define FIELDS(...) ((const struct nvml_field[]){ __VA_ARGS__, { 0 } })
#define MEMBER(type, member)                                      \
	.name = #member, .offset = offsetof(struct type, member), \
	.size = sizeof(((struct type *)NULL)->member)
#define GETTER(...) .of_device = true, .output = NVML_GIVES_FIELDS, .fields = FIELDS(__VA_ARGS__)

static const struct nvml_shape start = { .output = NVML_GIVES_NOTHING };
static const struct nvml_shape system_text = { .output = NVML_GIVES_TEXT };
static const struct nvml_shape system_number = {
	.output = NVML_GIVES_FIELDS,
	.fields = FIELDS({ .name = "value", .size = 4 }),
};
static const struct nvml_shape card = { .has_selector = true, .output = NVML_GIVES_HANDLE };
static const struct nvml_shape instance = {
	.of_device = true,
	.has_selector = true,
	.output = NVML_GIVES_HANDLE,
};
static const struct nvml_shape text = { .of_device = true, .output = NVML_GIVES_TEXT };
static const struct nvml_shape number = { GETTER({ .name = "value", .size = 4 }) };
static const struct nvml_shape long_number = { GETTER({ .name = "value", .size = 8 }) };
static const struct nvml_shape selected_number = {
	GETTER({ .name = "value", .size = 4 }),
	.has_selector = true,
};
static const struct nvml_shape pair_number = {
	GETTER({ .name = "value", .size = 4 }),
	.has_peer = true,
	.has_selector = true,
};
static const struct nvml_shape two_numbers = {
	GETTER({ .name = "first", .size = 4 }, { .name = "second", .size = 4, .pointer = 1 }),
};
static const struct nvml_shape pci = {
	GETTER({ MEMBER(nvml_pci, legacy_bus_id), .is_text = true }, { MEMBER(nvml_pci, domain) },
	       { MEMBER(nvml_pci, bus) }, { MEMBER(nvml_pci, device) },
	       { MEMBER(nvml_pci, device_id) }, { MEMBER(nvml_pci, subsystem_id) },
	       { MEMBER(nvml_pci, bus_id), .is_text = true }),
};
static const struct nvml_shape memory_v1 = {
	GETTER({ MEMBER(nvml_memory_v1, total) }, { MEMBER(nvml_memory_v1, free) },
	       { MEMBER(nvml_memory_v1, used) }),
};
static const struct nvml_shape memory_v2 = {
	GETTER({ MEMBER(nvml_memory_v2, total) }, { MEMBER(nvml_memory_v2, reserved) },
	       { MEMBER(nvml_memory_v2, free) }, { MEMBER(nvml_memory_v2, used) }),
	.version = NVML_MEMORY_V2,
};
static const struct nvml_shape utilization = {
	GETTER({ MEMBER(nvml_utilization, gpu) }, { MEMBER(nvml_utilization, memory) }),
};
static const struct nvml_shape samples = {
	.of_device = true,
	.output = NVML_GIVES_SAMPLES,
	.fields = FIELDS(
		{ MEMBER(nvml_process_sample, pid) }, { MEMBER(nvml_process_sample, timestamp_us) },
		{ MEMBER(nvml_process_sample, sm) }, { MEMBER(nvml_process_sample, memory) },
		{ MEMBER(nvml_process_sample, encoder) }, { MEMBER(nvml_process_sample, decoder) }),
};
static const struct nvml_shape processes = { .of_device = true, .output = NVML_GIVES_PROCESSES };
static const struct nvml_shape new_set = { .output = NVML_GIVES_EVENT_SET };
static const struct nvml_shape subscribe = { .of_device = true, .output = NVML_GIVES_SUBSCRIPTION };
static const struct nvml_shape event = { .output = NVML_GIVES_EVENT };
static const struct nvml_shape free_set = { .output = NVML_TAKES_EVENT_SET };
static const struct nvml_shape landmark = { .output = NVML_NEVER_CALLED };

/* A capture calls all that are listed, so no function that sets anything may ever get a shape. */
/* clang-format off */
#define DEVICE struct nvml_device *
#define SET struct nvml_event_set *
#define SHAPE_OF(parameters) _Generic((int (*) parameters)NULL,                                  \
	int (*)(void): &start,                                                                   \
	int (*)(char *, unsigned int): &system_text,                                             \
	int (*)(unsigned int *): &system_number,                                                 \
	int (*)(int *): &system_number,                                                          \
	int (*)(unsigned int, DEVICE *): &card,                                                  \
	int (*)(DEVICE, unsigned int, DEVICE *): &instance,                                      \
	int (*)(DEVICE, char *, unsigned int): &text,                                            \
	int (*)(DEVICE, unsigned int *): &number,                                                \
	int (*)(DEVICE, int *): &number,                                                         \
	int (*)(DEVICE, unsigned long long *): &long_number,                                     \
	int (*)(DEVICE, unsigned int, unsigned int *): &selected_number,                         \
	int (*)(DEVICE, DEVICE, unsigned int, unsigned int *): &pair_number,                     \
	int (*)(DEVICE, unsigned int *, unsigned int *): &two_numbers,                           \
	int (*)(DEVICE, struct nvml_pci *): &pci,                                                \
	int (*)(DEVICE, struct nvml_memory_v1 *): &memory_v1,                                    \
	int (*)(DEVICE, struct nvml_memory_v2 *): &memory_v2,                                    \
	int (*)(DEVICE, struct nvml_utilization *): &utilization,                                \
	int (*)(DEVICE, struct nvml_process_sample *, unsigned int *, unsigned long long): &samples, \
	int (*)(SET *): &new_set,                                                                \
	int (*)(DEVICE, unsigned long long, SET): &subscribe,                                    \
	int (*)(SET, struct nvml_event *, unsigned int): &event,                                 \
	int (*)(SET): &free_set)

#define FUNCTION(member, symbol, parameters) { #symbol, SHAPE_OF(parameters) },
#define LIST(symbol) { #symbol, &processes },
#define LANDMARK(symbol) { #symbol, &landmark },

const struct nvml_symbol nvml_symbols[] = {
	NVML_FUNCTIONS(FUNCTION)
	NVML_LISTS(LIST)
	NVML_LANDMARKS(LANDMARK)
	{ 0 },
};
/* clang-format on */

const struct nvml_symbol *nvml_symbol_named(const char *name)
{
	const struct nvml_symbol *symbol = nvml_symbols;

	while (strcmp(symbol->name, name) != 0)
		symbol++;
	return symbol;
}

struct nvml_key nvml_key_of(const struct nvml_symbol *symbol, struct nvml_place place,
			    unsigned int selector)
{
	struct nvml_key key;
	struct text words = TEXT(key.text);

	text_add(&words, "%s(", symbol->name);
	if (place.card >= 0)
		text_add(&words, "gpu%d", place.card);
	if (place.slot >= 0)
		text_add(&words, ".%d", place.slot);
	if (symbol->shape->has_peer)
		text_add(&words, ", gpu%d", place.peer);
	if (symbol->shape->has_selector)
		text_add(&words, "%s%u", place.card >= 0 ? ", " : "", selector);
	text_add(&words, ")");
	return key;
}

void nvml_fields_save(const struct nvml_field *fields, void *const *pointers, json_t **object)
{
	for (const struct nvml_field *field = fields; field->name; field++) {
		const void *at = (const char *)pointers[field->pointer] + field->offset;
		scoped_free char *string = field->is_text ? strndup(at, field->size) : NULL;

		json_put(object, field->name,
			 field->is_text	    ? json_text(string ?: "")
			 : field->size == 8 ? json_integer(*(const long long *)at)
					    : json_integer(*(const unsigned int *)at));
	}
}

void nvml_fields_load(const struct nvml_field *fields, const json_t *object, void *const *pointers)
{
	for (const struct nvml_field *field = fields; field->name; field++) {
		void *at = (char *)pointers[field->pointer] + field->offset;
		json_int_t value = json_integer_value(json_object_get(object, field->name));

		if (field->is_text)
			text_copy(at, field->size, json_get_text(object, field->name));
		else if (field->size == 8)
			*(long long *)at = value;
		else
			*(unsigned int *)at = (unsigned int)value;
	}
}
