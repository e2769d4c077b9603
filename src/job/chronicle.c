#include "job/chronicle.h"

#include <sys/wait.h>

#include "base/array.h"
#include "history/append.h"
#include "proc/signals.h"

/* A running process may have put its whole command line in its first argument. */
static void set_program(struct entry *entry, const char *first)
{
	const char *end = first + strcspn(first, strcmp(entry->kind, "run") == 0 ? "" : " \t\n");
	const char *slash = memrchr(first, '/', (size_t)(end - first));
	char name[NAME_MAX + 1];

	first = slash ? slash + 1 : first;
	text_format(name, "%.*s", (int)(end - first), first);
	text_set(entry->program, name);
}

static void set_outcome(struct entry *entry, const struct record *record)
{
	int status = record->wait_status;

	if (record->status_known && WIFSIGNALED(status))
		text_set(entry->signal, signal_name(WTERMSIG(status)).text);
	else if (record->status_known)
		entry->exit_code = reading_of((uint64_t)WEXITSTATUS(status));
	text_set(entry->stopped_by, stop_name(record->stop) ?: "");
	text_set(entry->verdict, verdict_name(record_verdict(record)) ?: "");
}

static int add_gpus(struct entry *entry, const struct claim *claim, const struct record *record)
{
	for (unsigned int i = 0; i < record->gpus.count; i++) {
		const struct gpu_account *account = &record->accounts[record->gpus.gpus[i]];
		struct entry_gpu *gpu = entry_add_gpu(entry, claim, record->gpus.gpus[i],
						      &account->is, account->total_bytes);

		if (!gpu)
			return -ENOMEM;
		gpu->utilization_permille = series_mean(&account->utilization_percent, 10);
		gpu->energy_mj = account_energy_mj(account, entry->ran_ns);
	}
	return 0;
}

static int add_intrusions(struct entry *entry, const struct record *record)
{
	for (size_t i = 0; i < record->event_count; i++) {
		const struct event *event = &record->events[i];

		if (event->kind != EVENT_INTRUDER)
			continue;

		struct intrusion *added = array_push(&entry->intrusions, &entry->intrusion_count);

		if (!added)
			return -ENOMEM;
		*added = (struct intrusion){ event->gpu, event->is.uid,
					     later(0, event->at_ns - record->started_ns) };
	}
	return 0;
}

void chronicle_add(const struct state *state, const char *kind, const struct claim *claim,
		   struct record *record, char *const *command)
{
	scoped(entry_clear) struct entry entry = { 0 };

	/* The front does the keeper's work again if that dies at the very end. */
	if (!record->gpus.count || record->chronicled || entry_init(&entry, kind, claim) < 0)
		return;
	record->chronicled = true;

	entry.attempt = record->attempt;
	entry.started_wall_ns = record->started_wall_ns;
	entry.waited_ns = record->waited_ns;
	entry.ran_ns = record_ran_ns(record);
	set_program(&entry, command && *command ? *command : "");
	set_outcome(&entry, record);
	if (add_gpus(&entry, claim, record) == 0 && add_intrusions(&entry, record) == 0)
		(void)history_append(state, &entry);
}
