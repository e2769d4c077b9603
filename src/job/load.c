#include "job/load.h"

#include "base/clock.h"

#define WORKING_PERCENT 10
#define WORKING_NS SEC
/* Each of NVIDIA's samples names one process, so one that shares a GPU is missing from many. */
#define RESTING_NS (1200 * MSEC)

uint64_t load_mean_percent(const struct load *load)
{
	return load->percent_ns / (uint64_t)later(1, load->read_ns - load->since_ns);
}

bool load_add(struct load *load, int64_t now_ns, uint64_t percent)
{
	load->percent_ns += percent * (uint64_t)earlier(now_ns - load->read_ns, RESTING_NS);
	load->read_ns = now_ns;
	if (now_ns - load->high_ns > RESTING_NS)
		load->since_ns = 0;
	if (percent <= WORKING_PERCENT)
		return false;

	load->high_ns = now_ns;
	if (load->since_ns && now_ns - load->since_ns < WORKING_NS)
		return false;
	if (load->since_ns && load_mean_percent(load) > WORKING_PERCENT)
		return true;
	/* Afresh, so that hours of light work cannot dilute a second of heavy work. */
	load->since_ns = now_ns;
	load->percent_ns = 0;
	return false;
}
