#include "job/bill_json.h"

#include "gpu/backend.h"
#include "job/hints.h"

static json_t *mean_ratio(const struct series *percent)
{
	return json_thousandths(series_mean(percent, 10));
}

static void put_use(json_t **json, const struct series *bytes, const struct series *percent,
		    struct reading peak_gtt_bytes)
{
	json_extend(json, { "peak_memory_bytes", json_reading(bytes->peak) },
		    { "mean_memory_bytes", json_reading(series_mean(bytes, 1)) },
		    { "peak_gtt_bytes", json_reading(peak_gtt_bytes) },
		    { "peak_utilization", json_ratio(percent->peak) },
		    { "mean_utilization", mean_ratio(percent) });
}

static json_t *item_json(const struct record *record, const struct bill_item *item)
{
	json_t *json = json_members(
		{ "pid", json_pid(item->process.pid) }, { "name", json_text_or_null(item->name) },
		{ "at_s", json_seconds(later(0, item->first_ns - record->started_ns)) },
		{ "until_s", json_seconds(later(0, item->last_ns - record->started_ns)) });

	put_use(&json, &item->memory_bytes, &item->utilization_percent, item->peak_gtt_bytes);
	return json;
}

static json_t *items_json(const struct record *record, unsigned int gpu)
{
	json_t *json = json_array();

	for (size_t i = 0; i < record->bill.item_count; i++)
		if (record->bill.items[i].gpu == gpu)
			json_push(&json, item_json(record, &record->bill.items[i]));
	return json;
}

static json_t *account_json(const struct record *record, unsigned int gpu)
{
	const struct gpu_account *account = &record->accounts[gpu];
	struct reading energy_mj = account_energy_mj(account, record_ran_ns(record));
	struct reading throttled_ms =
		series_mean(&account->throttled, (double)record_ran_ns(record) / MSEC);
	const char *source = account->energy_mj.known ? "counter"
			     : energy_mj.known	      ? "power"
						      : NULL;
	json_t *json = gpu_describe(&account->is, gpu);

	json_put(&json, "memory_total_bytes", json_reading(account->total_bytes));
	put_use(&json, &account->memory_bytes, &account->utilization_percent,
		account->peak_gtt_bytes);
	json_extend(&json, { "energy_j", json_thousandths(energy_mj) },
		    { "energy_source", json_text_or_null(source) },
		    { "peak_power_w", json_thousandths(account->power_mw.peak) },
		    { "peak_temperature_c", json_reading(account->peak_temperature_c) },
		    { "throttled_s", json_thousandths(throttled_ms) },
		    { "throttle_reasons", throttles_to_json(account->throttles) },
		    { "faults", json_reading(account->fault_count) },
		    { "processes", items_json(record, gpu) });
	return json;
}

static json_t *course_json(const struct timeline *timeline, unsigned int gpu)
{
	json_t *use = json_array(), *memory = json_array();

	for (unsigned int i = 0; i < timeline->count; i++) {
		const struct step *step = &timeline->steps[gpu][i];
		uint64_t count = step->percent_count;

		json_push(&use,
			  count ? json_ratio(reading_of((step->percent_sum + count / 2) / count))
				: json_null());
		json_push(&memory, json_reading(step->peak_bytes));
	}
	return json_members({ "index", json_integer(gpu) }, { "utilization", use },
			    { "memory_bytes", memory });
}

static json_t *timeline_json(const struct record *record)
{
	const struct timeline *timeline = &record->bill.timeline;
	json_t *gpus = json_array(), *marks = json_array();

	for (unsigned int i = 0; i < record->gpus.count; i++)
		json_push(&gpus, course_json(timeline, record->gpus.gpus[i]));
	for (unsigned int step = 0; step < timeline->count; step++)
		for (enum event_kind kind = 0; kind < EVENT_KIND_COUNT; kind++)
			if (timeline->marks[step] >> kind & 1)
				json_push(&marks,
					  json_members(
						  { "step", json_integer(step) },
						  { "kind", json_string(event_kind_name(kind)) }));
	return json_members({ "step_s", json_seconds(timeline_step_ns(timeline)) },
			    { "gpus", gpus }, { "marks", marks });
}

static json_t *hints_json(const struct record *record)
{
	struct hints hints = hints_find(record);
	json_t *json = json_array();

	for (size_t i = 0; i < hints.count; i++) {
		const struct hint *hint = &hints.items[i];
		json_t *gpus = json_array();

		gpu_set_foreach(gpu, hint->gpus)
			json_push(&gpus, json_integer(gpu));
		json_push(&json, json_members({ "kind", json_string(hint->kind) }, { "gpus", gpus },
					      { "wasted_bytes", json_reading(hint->wasted_bytes) },
					      { "message", json_text(hint->message) }));
	}
	return json;
}

static json_t *cpu_json(struct reading us)
{
	return us.known ? json_seconds((int64_t)us.value * 1000) : json_null();
}

void bill_put_json(json_t **report, const struct record *record)
{
	const struct bill *bill = &record->bill;
	json_t *gpus = json_array();

	for (unsigned int i = 0; i < record->gpus.count; i++)
		json_push(&gpus, account_json(record, record->gpus.gpus[i]));
	json_extend(report, { "cpu_user_s", cpu_json(bill->user_us) },
		    { "cpu_system_s", cpu_json(bill->system_us) },
		    { "peak_rss_bytes", json_reading(bill->peak_rss_bytes) },
		    { "peak_shm_bytes", json_reading(bill->peak_shm_bytes) },
		    { "shm_size_bytes", json_reading(bill->shm_size_bytes) }, { "gpus", gpus },
		    { "processes_omitted",
		      json_integer((json_int_t)(bill->items_replaced + bill->largest_crowd)) },
		    { "hints", hints_json(record) }, { "timeline", timeline_json(record) });
}
