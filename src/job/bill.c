#include "job/bill.h"

/* An item that has not been seen for this long has left its GPU. */
#define LEFT_NS SEC

/* The counter starts again when the driver does. */
static void add_energy(struct gpu_account *account, struct reading energy_mj)
{
	struct reading last_mj = account->last_energy_mj;

	if (!energy_mj.known)
		return;
	if (last_mj.known)
		account->energy_mj =
			reading_of(account->energy_mj.value + energy_mj.value -
				   (energy_mj.value >= last_mj.value ? last_mj.value : 0));
	account->last_energy_mj = energy_mj;
}

void account_add(struct gpu_account *account, int64_t now_ns, const struct gpu *gpu)
{
	struct reading throttles = gpu->sensors.throttles;

	series_add(&account->memory_bytes, now_ns, gpu->used_bytes);
	series_add(&account->utilization_percent, now_ns, gpu->utilization_percent);
	series_add(&account->power_mw, now_ns, gpu->sensors.power_mw);
	reading_raise(&account->total_bytes, gpu->total_bytes);
	reading_raise(&account->peak_gtt_bytes, gpu->gtt_used_bytes);
	reading_raise(&account->peak_temperature_c, gpu->sensors.temperature_c);
	account->fault_count.known |= gpu->incidents_known;
	add_energy(account, gpu->energy_mj);
	if (throttles.known) {
		series_add(&account->throttled, now_ns, reading_of(throttles.value != 0));
		account->throttles = reading_of(account->throttles.value | throttles.value);
	}
}

struct reading account_energy_mj(const struct gpu_account *account, int64_t ran_ns)
{
	if (account->energy_mj.known)
		return account->energy_mj;
	return series_mean(&account->power_mw, (double)ran_ns / SEC);
}

static double weight_of(const struct bill_item *item)
{
	return (1 + (double)item->memory_bytes.peak.value) *
	       (double)(item->last_ns - item->first_ns + LEFT_NS);
}

static struct bill_item *make_room(struct bill *bill, int64_t now_ns)
{
	struct bill_item *least = NULL;

	if (bill->item_count < BILL_ITEMS_MAX)
		return &bill->items[bill->item_count++];
	for (struct bill_item *item = bill->items; item < bill->items + BILL_ITEMS_MAX; item++)
		if (now_ns - item->last_ns > LEFT_NS &&
		    (!least || weight_of(item) < weight_of(least)))
			least = item;
	bill->items_replaced += least != NULL;
	return least;
}

/* Those that find no room cannot be told apart, so only the most at one time can be counted. */
static void turn_away(struct bill *bill, int64_t now_ns)
{
	bill->crowd = bill->crowd_ns == now_ns ? bill->crowd + 1 : 1;
	bill->crowd_ns = now_ns;
	if (bill->crowd > bill->largest_crowd)
		bill->largest_crowd = bill->crowd;
}

void bill_add_usage(struct bill *bill, int64_t now_ns, const struct usage *usage,
		    const struct tenant *tenant)
{
	struct bill_item *item = bill->items, *end = bill->items + bill->item_count;
	struct process_ref process = { usage->pid, tenant->ref.start_ticks };

	while (item < end && !(item->gpu == usage->gpu && process_same(item->process, process)))
		item++;
	if (item == end) {
		item = make_room(bill, now_ns);
		if (!item) {
			turn_away(bill, now_ns);
			return;
		}
		*item = (struct bill_item){ .gpu = usage->gpu,
					    .process = process,
					    .first_ns = now_ns };
		text_set(item->name, tenant->is.name);
	}
	item->last_ns = now_ns;
	series_add(&item->memory_bytes, now_ns, usage->memory_bytes);
	series_add(&item->utilization_percent, now_ns, usage->utilization_percent);
	reading_raise(&item->peak_gtt_bytes, usage->gtt_bytes);
}

static void add_time(struct reading *total_us, struct timeval time)
{
	*total_us = reading_of(total_us->value + (uint64_t)time.tv_sec * 1000000 +
			       (uint64_t)time.tv_usec);
}

void bill_add_child(struct bill *bill, const struct rusage *usage)
{
	add_time(&bill->user_us, usage->ru_utime);
	add_time(&bill->system_us, usage->ru_stime);
	reading_raise(&bill->peak_rss_bytes, reading_of((uint64_t)usage->ru_maxrss * 1024));
}
