#include "base/clock.h"
#include "cli/history_view.h"
#include "cli/page.h"

#define LINE_BYTES 2048
#define NOTE_COLUMNS 48
#define NAME_COLUMNS 20

static void add_cell(struct text *line, const char *string, size_t columns)
{
	text_add_padded(line, *string ? string : "-", columns);
	text_add(line, " ");
}

static struct label local_time(int64_t wall_ns)
{
	time_t seconds = wall_ns / SEC;
	struct label label;
	struct tm local;

	strftime(label.text, sizeof(label.text), "%Y-%m-%d %H:%M", localtime_r(&seconds, &local));
	return label;
}

static struct label gpus_of(const struct entry *entry)
{
	struct gpu_set gpus = { 0 };
	struct label label;
	struct text text = TEXT(label.text);

	for (size_t i = 0; i < entry->gpu_count; i++)
		gpu_set_add(&gpus, entry->gpus[i].index);
	gpu_set_describe(gpus, &text);
	return label;
}

static struct label exit_of(const struct entry *entry)
{
	struct label label = number_or_dash(entry->exit_code, "");

	if (*entry->stopped_by || *entry->signal)
		text_set(label.text, *entry->stopped_by ? entry->stopped_by : entry->signal);
	return label;
}

static const char *program_of(const struct entry *entry)
{
	return *entry->program ? entry->program : entry->kind;
}

static void widen(size_t *columns, const char *string)
{
	char fitted[LINE_BYTES];
	struct text text = TEXT(fitted);
	size_t needed = text_add_fitted(&text, string, NAME_COLUMNS);

	*columns = needed > *columns ? needed : *columns;
}

struct widths {
	size_t user, gpus, program;
};

static void print_run(const struct entry *entry, const char *user, struct widths widths)
{
	char buffer[LINE_BYTES];
	struct text line = TEXT(buffer);

	text_add(&line, "%s ", local_time(entry->started_wall_ns).text);
	add_cell(&line, user, widths.user);
	add_cell(&line, gpus_of(entry).text, widths.gpus);
	add_cell(&line, program_of(entry), widths.program);
	text_add(&line, "%6s %6s  ", format_duration(entry->waited_ns).text,
		 format_duration(entry->ran_ns).text);
	add_cell(&line, exit_of(entry).text, 7);
	add_cell(&line, entry->verdict, 10);
	(void)text_add_fitted(&line, entry->note, NOTE_COLUMNS);
	puts(text_trim(buffer));
}

void history_print_runs(const struct history *history, struct user_names *names)
{
	struct widths widths = { strlen("USER"), strlen("GPU"), strlen("PROGRAM") };

	for (size_t i = 0; i < history->count; i++) {
		widen(&widths.user, user_names_find(names, history->entries[i].uid));
		widen(&widths.gpus, gpus_of(&history->entries[i]).text);
		widen(&widths.program, program_of(&history->entries[i]));
	}
	printf("%-16s %-*s %-*s %-*s WAITED    RAN  EXIT    VERDICT    NOTE\n", "STARTED",
	       (int)widths.user, "USER", (int)widths.gpus, "GPU", (int)widths.program, "PROGRAM");
	for (size_t i = 0; i < history->count; i++)
		print_run(&history->entries[i], user_names_find(names, history->entries[i].uid),
			  widths);
}

static bool is_partial(const struct tally *tally)
{
	return tally_has_part(tally) && !tally_is_whole(tally);
}

static struct label idle_of(const struct tally *idle_s)
{
	struct label label = { "-" };

	if (tally_has_part(idle_s))
		text_format(label.text, "%s%.0f%%", is_partial(idle_s) ? "*" : "",
			    100 * idle_s->sum / idle_s->known_s);
	return label;
}

static struct label energy_of(const struct tally *energy_j)
{
	double watt_hours = energy_j->sum / 3600;
	struct label label = { "-" };

	if (tally_has_part(energy_j))
		text_format(label.text, "%s%.1f %s", is_partial(energy_j) ? "*" : "",
			    watt_hours < 1000 ? watt_hours : watt_hours / 1000,
			    watt_hours < 1000 ? "Wh" : "kWh");
	return label;
}

static struct label duration_of(double seconds)
{
	return format_duration(seconds < 4e9 ? (int64_t)(seconds * SEC + 0.5) : NEVER);
}

static void print_total(const struct total *total, struct user_names *names, size_t columns)
{
	char buffer[LINE_BYTES];
	struct text line = TEXT(buffer);

	if (total->gpu) {
		text_add(&line, "%-3u ", total->gpu->index);
		text_add_model(&line, total->gpu->name, columns - 4);
	} else {
		text_add_padded(&line, user_names_find(names, total->uid), columns);
	}
	printf("%s %5zu %9.2f %5s %11s %7s %7s %8zu", buffer, total->runs, total->gpu_s / 3600,
	       idle_of(&total->idle_s).text, energy_of(&total->energy_j).text,
	       duration_of(total->waited_s).text, duration_of(total->longest_wait_s).text,
	       total->intrusions_suffered);
	if (!total->gpu)
		printf(" %6zu", total->intrusions_caused);
	putchar('\n');
}

void history_print_totals(const struct totals *totals, bool by_gpu, struct user_names *names)
{
	size_t columns = by_gpu ? NAME_COLUMNS : strlen("USER");
	bool partial = false;

	for (const struct total *each = totals->items; each < totals->items + totals->count;
	     each++) {
		if (!by_gpu)
			widen(&columns, user_names_find(names, each->uid));
		partial |= is_partial(&each->idle_s) || is_partial(&each->energy_j);
	}
	printf("%-*s  RUNS GPU-HOURS  IDLE      ENERGY  WAITED LONGEST INTRUDED%s\n", (int)columns,
	       by_gpu ? "GPU NAME" : "USER", by_gpu ? "" : " CAUSED");
	for (size_t i = 0; i < totals->count; i++)
		print_total(&totals->items[i], names, columns);
	if (partial)
		puts("* Of the time that was measured; the rest is unknown.");
}
