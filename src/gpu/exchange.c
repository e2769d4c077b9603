#include "gpu/exchange.h"

#include "base/clock.h"

void exchange_answer(struct exchange *exchange, struct machine **machine,
		     const struct snapshot *latest, clockid_t clock)
{
	if (!*machine) {
		exchange->result = machine_open(&exchange->progress, &exchange->error, machine);
		if (exchange->result < 0)
			return;
		machine_recall(*machine, latest);
	}

	int64_t began_ns = clock_read_ns(clock);

	exchange->result =
		machine_sample(*machine, &exchange->request, &exchange->error, &exchange->snapshot);
	exchange->cost_ns = clock_read_ns(clock) - began_ns;
}
