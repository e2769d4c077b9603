#include <stdio.h>

#include "base/clock.h"
#include "cli/obstacles.h"
#include "cli/status_view.h"
#include "job/event.h"
#include "job/say.h"

#define LINE_BYTES 1024
#define NAME_COLUMNS_MAX 36

static void print_detail(enum tone tone, const char *line)
{
	char buffer[4 * LINE_BYTES];
	struct text inert = TEXT(buffer);

	text_add_inert(&inert, line);
	printf("     %s%s%s\n", tone_start(tone, STDOUT_FILENO), buffer,
	       tone_end(tone, STDOUT_FILENO));
}

static void print_claim(const char *heading, const struct posting *posting)
{
	char line[LINE_BYTES];
	struct text text = TEXT(line);

	text_add(&text, "%s: ", heading);
	obstacles_describe_claim(posting, true, &text);
	if (posting_pid(posting))
		text_add(&text, ", pid %d", posting_pid(posting));
	if (*posting->claim.parent)
		text_add(&text, ", inside %s", posting->claim.parent);
	if (posting->stale)
		text_add(&text, ", stopped and passed over");
	print_detail(TONE_PLAIN, line);
}

static void print_process(const struct scene *scene, const struct usage *usage)
{
	const struct tenant *tenant = census_find(scene->census, usage->pid);
	struct label age = format_duration(process_age_ns(tenant->ref));
	enum role role = role_of(scene, usage);
	char line[LINE_BYTES];
	struct text text = TEXT(line);

	text_add(&text, "%s: ", role_name(role));
	describe_process(&text, usage->pid, &tenant->is, usage->memory_bytes,
			 tenant->match == TENANT_KNOWN ? age.text : NULL);
	print_detail(role == ROLE_INTRUDER || role == ROLE_STRAY ? TONE_ALARM : TONE_PLAIN, line);
}

static void print_details(const struct scene *scene, unsigned int index)
{
	const struct gpu *gpu = &scene->snapshot->gpus[index];
	uint64_t excess_bytes = occupancy_excess_bytes(scene, index);
	char line[LINE_BYTES];

	if (*gpu->fault || !gpu->processes_known)
		print_detail(TONE_DOUBT,
			     *gpu->fault ? gpu->fault : "the driver does not list its processes");
	board_foreach(posting, scene->board) {
		text_format(line, "lease %s", posting->claim.id);
		if (gpu_set_has(posting->claim.gpus, index))
			print_claim(line, posting);
	}
	snapshot_foreach_usage(usage, scene->snapshot, index)
		print_process(scene, usage);
	text_format(line, "%s that no visible process accounts for",
		    format_size(excess_bytes).text);
	if (excess_bytes)
		print_detail(TONE_DOUBT, line);
}

static struct label size_label(struct reading bytes)
{
	return bytes.known ? format_size(bytes.value) : (struct label){ "-" };
}

static void print_gpu(const struct scene *scene, unsigned int index, int name_columns)
{
	static const enum tone tones[] = { TONE_GOOD, TONE_PLAIN, TONE_DOUBT, TONE_ALARM };
	const struct gpu *gpu = &scene->snapshot->gpus[index];
	enum gpu_state state = gpu_state_of(scene, index);
	char name[NAME_COLUMNS_MAX + 5], use[24] = "-";
	struct text inert = TEXT(name);

	text_add_inert(&inert, *gpu->is.name ? gpu->is.name : "-");
	if (gpu->utilization_percent.known)
		text_format(use, "%d%%", (int)gpu->utilization_percent.value);
	printf("%3u  %-*s  %s%-7s%s  %9s  %9s  %4s\n", index, name_columns, name,
	       tone_start(tones[state], STDOUT_FILENO), gpu_state_name(state),
	       tone_end(tones[state], STDOUT_FILENO), size_label(gpu->used_bytes).text,
	       size_label(gpu->total_bytes).text, use);
	print_details(scene, index);
}

static void print_queue(const struct board *board)
{
	unsigned int place = 0;
	char heading[64];

	board_foreach(posting, board) {
		unsigned int count = posting->claim.count;

		if (posting->claim.state != CLAIM_WAITING)
			continue;
		if (!place++)
			puts("\nQUEUE");
		if (count)
			text_format(heading, "%u. for %u GPU%s", place, count, plural(count));
		else
			text_format(heading, "%u. starting", place);
		print_claim(heading, posting);
	}
}

void status_print_table(const struct scene *scene)
{
	const struct snapshot *snapshot = scene->snapshot;
	size_t name_columns = strlen("NAME");

	for (unsigned int gpu = 0; gpu < snapshot->gpu_count; gpu++) {
		size_t columns = strnlen(snapshot->gpus[gpu].is.name, NAME_COLUMNS_MAX);

		name_columns = columns > name_columns ? columns : name_columns;
	}
	printf("GPU  %-*s  %-7s  %9s  %9s  %4s\n", (int)name_columns, "NAME", "STATE", "USED",
	       "MEMORY", "BUSY");
	for (unsigned int gpu = 0; gpu < snapshot->gpu_count; gpu++)
		print_gpu(scene, gpu, (int)name_columns);
	print_queue(scene->board);
}
