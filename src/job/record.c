#include "job/record.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define DISTURBING (1U << EVENT_INTRUDER | 1U << EVENT_STRAY | 1U << EVENT_TOLERATED)

struct record *record_new(void)
{
	struct record *record = mmap(NULL, sizeof(*record), PROT_READ | PROT_WRITE,
				     MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	return record == MAP_FAILED ? NULL : record;
}

void record_free(struct record **record)
{
	if (*record)
		munmap(take_ptr(record), sizeof(**record));
}

void record_add_gpu(struct record *record, const struct snapshot *machine, unsigned int gpu)
{
	record->accounts[gpu].is = machine->gpus[gpu].is;
	gpu_list_add(&record->gpus, gpu);
}

static void add_readings(struct gpu_account *account, const struct gpu *gpu, int64_t now_ns)
{
	struct reading first_mj = account->first_energy_mj;

	reading_raise(&account->peak_memory_bytes, gpu->used_bytes);
	if (gpu->utilization_percent.known) {
		uint64_t span_us =
			1 + (uint64_t)(now_ns - (account->utilization_read_ns ?: now_ns)) / 1000;

		account->percent_us += gpu->utilization_percent.value * span_us;
		account->measured_us += span_us;
		account->utilization_read_ns = now_ns;
	}
	if (!first_mj.known)
		account->first_energy_mj = gpu->energy_mj;
	else if (gpu->energy_mj.known && gpu->energy_mj.value >= first_mj.value)
		account->energy_mj = reading_of(gpu->energy_mj.value - first_mj.value);
}

void record_add_readings(struct record *record, const struct snapshot *snapshot)
{
	for (unsigned int i = 0; i < record->gpus.count; i++) {
		unsigned int gpu = record->gpus.gpus[i];

		if (gpu < snapshot->gpu_count &&
		    strcmp(snapshot->gpus[gpu].is.id, record->accounts[gpu].is.id) == 0)
			add_readings(&record->accounts[gpu], &snapshot->gpus[gpu],
				     snapshot->taken_ns);
	}
}

struct event *record_add_event(struct record *record, const struct event *event)
{
	if (!event->harmless)
		record->reasons |= 1U << event->kind;
	if (record->kind_counts[event->kind] == RECORD_EVENTS_MAX) {
		record->omitted_counts[event->kind]++;
		return NULL;
	}
	record->kind_counts[event->kind]++;
	record->events[record->event_count] = *event;
	return &record->events[record->event_count++];
}

enum verdict record_verdict(const struct record *record)
{
	if (record->reasons)
		return record->reasons & DISTURBING ? VERDICT_DISTURBED : VERDICT_UNVERIFIED;
	return record->gpus.count ? VERDICT_CLEAN : VERDICT_NONE;
}

const char *verdict_name(enum verdict verdict)
{
	static const char *const names[] = { NULL, "clean", "unverified", "disturbed" };

	return names[verdict];
}

static bool is_fatal(const struct record *record, enum event_kind kind, enum reaction reaction)
{
	return record->reasons & 1U << kind && reaction_stops(reaction);
}

int record_exit_status(const struct record *record, const struct policy *policy)
{
	int status = record->wait_status;

	if (record->stop != STOP_NONE)
		return record->stop == STOP_POLICY ? EXIT_POLICY : EXIT_TIMEOUT;
	if (status != 0)
		return WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);

	/* A job must not pass because it ended a moment before we could stop it. */
	if (is_fatal(record, EVENT_INTRUDER, policy->on_intruder) ||
	    is_fatal(record, EVENT_STRAY, policy->on_stray) ||
	    (record->worker_died && reaction_stops(policy->on_worker_death)))
		return EXIT_POLICY;
	return policy->strict && record_verdict(record) != VERDICT_CLEAN ? EXIT_POLICY : 0;
}
