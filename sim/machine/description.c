#include "machine/description.h"

#include <string.h>

#include "base/json.h"
#include "base/text.h"

/* Keeps any reading within 64 bits once it is scaled. */
#define READING_MAX 1e15

/* As json_unpack(). Every format here ends in "!", so that a mistyped key is an error. */
static int unpack(json_t *json, struct error *error, const char *format, ...)
{
	json_error_t why;
	va_list arguments;

	va_start(arguments, format);

	int r = json_vunpack_ex(json, &why, 0, format, arguments);

	va_end(arguments);
	return r < 0 ? error_set(error, -EINVAL, "%s", why.text) : 0;
}

/* Says where the error lies. */
static int within(const char *place, int r, struct error *error)
{
	if (r >= 0)
		return r;

	struct error inner = *error;

	return error_set(error, r, "%s: %s", place, inner.text);
}

static int check_list(const json_t *json, const char *key, struct error *error)
{
	return !json || json_is_array(json) ? 0 : error_set(error, -EINVAL, "%s is no list", key);
}

static int take_size(const char *text, uint64_t *bytes, struct error *error)
{
	if (text && parse_size(text, bytes) < 0)
		return error_set(error, -EINVAL, "'%s' is not a size, such as 80G", text);
	return 0;
}

static int take_uuid(struct gpu *gpu, const char *uuid, struct error *error)
{
	const char *prefix = gpu->is_instance ? "MIG-" : "GPU-";

	if (!uuid)
		return 0;
	if (gpu->model.vendor == VENDOR_INTEL || !text_after(uuid, prefix) ||
	    strlen(uuid) >= sizeof(gpu->id))
		return error_set(
			error, -EINVAL,
			"'%s' will not do: a uuid is for NVIDIA or AMD, and starts with %s", uuid,
			prefix);
	if (gpu->model.vendor == VENDOR_AMD)
		gpu->unique_id = strtoull(text_after(uuid, prefix), NULL, 16);
	else
		text_set(gpu->id, uuid);
	return 0;
}

static bool take_hex(const char **cursor, unsigned long max, char then, unsigned int *ret)
{
	char *end;
	unsigned long number = strtoul(*cursor, &end, 16);

	if (end == *cursor || *end != then || number > max)
		return false;
	*cursor = end + 1;
	*ret = (unsigned int)number;
	return true;
}

static int take_address(struct gpu *gpu, const char *pci, struct error *error)
{
	const char *rest = pci;

	if (pci && (!take_hex(&rest, UINT32_MAX, ':', &gpu->domain) ||
		    !take_hex(&rest, 0xff, ':', &gpu->bus) ||
		    !take_hex(&rest, 0x1f, '.', &gpu->device) || strcmp(rest, "0") != 0))
		return error_set(error, -EINVAL, "'%s' will not do: pci looks like 0000:18:00.0",
				 pci);
	if (gpu->model.vendor != VENDOR_NVIDIA)
		gpu_name_by_address(gpu);
	return 0;
}

static int fix_throttles(struct gpu *gpu, const json_t *reasons, struct error *error)
{
	uint64_t throttles = 0;

	for (size_t i = 0; i < json_array_size(reasons); i++) {
		int bit =
			throttle_parse(json_string_value(json_array_get(reasons, i)) ?: "", error);

		if (bit < 0)
			return bit;
		throttles |= 1U << bit;
	}
	gpu->fixed[SENSOR_THROTTLES] = reading_of(throttles);
	return check_list(reasons, "throttle_reasons", error);
}

static int take_reading(struct gpu *gpu, const char *name, const json_t *value, struct error *error)
{
	static const unsigned int scales[SENSOR_COUNT] = {
		[SENSOR_UTIL_PERCENT] = 100,
		[SENSOR_POWER_MW] = 1000,
		[SENSOR_POWER_LIMIT_MW] = 1000,
		[SENSOR_ENERGY_MJ] = 1000,
	};
	double number = json_number_value(value);
	int sensor = sensor_parse(name, error);

	if (sensor < 0)
		return sensor;
	if (json_is_null(value)) {
		gpu->missing_sensors |= SENSOR_BIT(sensor);
		return 0;
	}
	if (sensor == SENSOR_THROTTLES)
		return fix_throttles(gpu, value, error);
	if (!json_is_number(value) || number < 0 || number > READING_MAX)
		return error_set(error, -EINVAL, "%s needs null, or a number from 0 on", name);

	gpu->fixed[sensor] = reading_of((uint64_t)(number * (scales[sensor] ?: 1) + 0.5));
	return 0;
}

static int take_readings(struct gpu *gpu, json_t *readings, struct error *error)
{
	const char *name;
	json_t *value;

	if (readings && !json_is_object(readings))
		return error_set(error, -EINVAL, "readings is no object");
	json_object_foreach(readings, name, value)
		if (take_reading(gpu, name, value, error) < 0)
			return -EINVAL;
	return 0;
}

static int add_card(struct machine *machine, json_t *json, struct error *error)
{
	const char *model = "h100", *name = NULL, *uuid = NULL, *pci = NULL;
	const char *memory = NULL, *reserved = NULL, *gtt = NULL;
	json_t *readings = NULL, *instances = NULL;
	int fabric = 0;
	int r = unpack(json, error, "{s?s s?s s?s s?s s?s s?s s?s s?o s?o s?i !}", "model", &model,
		       "name", &name, "uuid", &uuid, "pci", &pci, "memory", &memory, "reserved",
		       &reserved, "gtt", &gtt, "readings", &readings, "instances", &instances,
		       "fabric", &fabric);

	r = r ?: check_list(instances, "instances", error);
	r = r ?: machine_plug(machine, model, error);
	if (r < 0)
		return r;

	struct gpu *gpu = &machine->gpus[r];

	gpu->fabric = (unsigned int)fabric;
	if (name)
		text_set(gpu->model.name, name);
	r = take_uuid(gpu, uuid, error) ?: take_address(gpu, pci, error);
	r = r ?: take_size(memory, &gpu->model.total_bytes, error);
	r = r ?: take_size(reserved, &gpu->model.reserved_bytes, error);
	r = r ?: take_size(gtt, &gpu->model.gtt_bytes, error);
	if (r == 0 && gpu->model.reserved_bytes > gpu->model.total_bytes)
		return error_set(error, -EINVAL, "more is reserved than there is memory");
	return r ?: take_readings(gpu, readings, error);
}

static int add_instance(struct machine *machine, unsigned int parent, json_t *json,
			struct error *error)
{
	const char *profile = "", *uuid = NULL, *memory = NULL;
	int gpu_instance = -1, compute_instance = 0;
	json_t *readings = NULL;
	int r = unpack(json, error, "{s:s s?s s?s s?i s?i s?o !}", "profile", &profile, "uuid",
		       &uuid, "memory", &memory, "gpu_instance", &gpu_instance, "compute_instance",
		       &compute_instance, "readings", &readings);

	r = r ?: machine_split(machine, parent, profile, error);
	if (r < 0)
		return r;

	struct gpu *gpu = &machine->gpus[r];

	if (gpu_instance >= 0)
		gpu->gpu_instance = (unsigned int)gpu_instance;
	gpu->compute_instance = (unsigned int)compute_instance;
	r = take_uuid(gpu, uuid, error) ?: take_size(memory, &gpu->model.total_bytes, error);
	return r ?: take_readings(gpu, readings, error);
}

static uint64_t address_of(const struct gpu *gpu)
{
	return (uint64_t)gpu->domain << 16 | gpu->bus << 8 | gpu->device;
}

/* The file's order is the machine's, so it has to be one that the drivers would give. */
static int check_order(const struct gpu *before, const struct gpu *gpu, struct error *error)
{
	if (gpu->model.vendor < before->model.vendor ||
	    (gpu->model.vendor == before->model.vendor && gpu->model.vendor != VENDOR_AMD &&
	     address_of(gpu) <= address_of(before)))
		return error_set(error, -EINVAL,
				 "out of order; list NVIDIA's by rising PCI address, then AMD's, "
				 "then Intel's likewise");
	return 0;
}

static int add_gpus(struct machine *machine, json_t *cards, struct error *error)
{
	char place[32] = "";
	int r = 0;

	for (unsigned int i = 0; r == 0 && i < json_array_size(cards); i++) {
		text_format(place, "GPU %u", i);
		r = add_card(machine, json_array_get(cards, i), error);
		if (r == 0 && i > 0)
			r = check_order(&machine->gpus[i - 1], &machine->gpus[i], error);
	}
	for (unsigned int i = 0; r == 0 && i < json_array_size(cards); i++) {
		json_t *instances = json_object_get(json_array_get(cards, i), "instances");

		for (size_t rank = 0; r == 0 && rank < json_array_size(instances); rank++) {
			text_format(place, "GPU %u, instance %zu", i, rank);
			r = add_instance(machine, i, json_array_get(instances, rank), error);
		}
	}
	return within(place, r, error);
}

int description_load(struct machine *machine, const char *path, struct error *error)
{
	json_error_t why;
	scoped_json json_t *json = json_load_file(path, JSON_REJECT_DUPLICATES, &why);
	const char *driver = "";
	json_t *cards = NULL;

	if (!json && why.line > 0)
		return error_set(error, -EINVAL, "%s:%d: %s", path, why.line, why.text);
	if (!json)
		return error_set(error, -EINVAL, "%s", why.text);

	int r = unpack(json, error, "{s?s s:o !}", "driver", &driver, "gpus", &cards);

	text_set(machine->name, basename(path));
	text_set(machine->driver_version, driver);
	r = r ?: check_list(cards, "gpus", error);
	return within(path, r ?: add_gpus(machine, cards, error), error);
}
