#include <langinfo.h>
#include <locale.h>
#include <string.h>

#include "base/clock.h"
#include "cli/report_view.h"

#define LEVELS 8
#define STEPS_MAX 64U
#define LINE_BYTES 512
#define LEAD_COLUMNS 13

/* In order of weight: where several fall in one step, the first is shown. */
static const struct mark {
	const char *kind;
	char letter;
} marks[] = {
	{ "intruder", 'I' },	{ "stray", 'S' },    { "worker_death", 'D' }, { "gpu_fault", 'F' },
	{ "lease_lost", 'L' },	{ "blind", 'B' },    { "unattributed", 'U' }, { "throttled", 'T' },
	{ "memory_low", 'M' },	{ "shm_low", 'M' },  { "tolerated", 't' },    { "orphan", 'o' },
	{ "shm_removed", 'r' }, { "shm_left", 'l' }, { NULL, '*' },
};

static const struct mark *find_mark(const char *kind)
{
	const struct mark *mark = marks;

	while (mark->kind && strcmp(mark->kind, kind) != 0)
		mark++;
	return mark;
}

char report_mark_of(const char *kind)
{
	return find_mark(kind)->letter;
}

static bool terminal_has_utf8(void)
{
	locale_t locale = newlocale(LC_CTYPE_MASK, "", NULL);
	bool utf8 = locale && strcmp(nl_langinfo_l(CODESET, locale), "UTF-8") == 0;

	if (locale)
		freelocale(locale);
	return utf8;
}

/* The lowest level is for nothing at all, so that a little still shows. */
static void add_graph(struct text *text, const json_t *values, double scale, uint64_t top)
{
	static const char *const blocks[][LEVELS] = {
		{ "_", ".", ":", "=", "+", "*", "%", "#" },
		{ "\u2581", "\u2582", "\u2583", "\u2584", "\u2585", "\u2586", "\u2587", "\u2588" },
	};
	const char *const *levels = blocks[terminal_has_utf8()];

	for (size_t i = 0; i < json_array_size(values) && i < STEPS_MAX; i++) {
		struct reading value = report_number(json_array_get(values, i), scale);
		double share = value.value >= top ? 1 : (double)value.value / (double)top;
		size_t level = share < 0.005 || !top ? 0 : 1 + (size_t)(share * (LEVELS - 2) + 0.5);

		text_add(text, "%s", value.known ? levels[level] : "-");
	}
}

/* The whole memory of the GPU, or its peak where that is not known. */
static uint64_t memory_top(const json_t *gpu)
{
	return report_number(json_object_get(gpu, "memory_total_bytes"), 1).value
		       ?: report_number(json_object_get(gpu, "peak_memory_bytes"), 1).value;
}

static void print_course(struct page *page, const json_t *course, const json_t *gpu)
{
	struct label index = number_or_dash(report_number(json_object_get(course, "index"), 1), "");
	char line[LINE_BYTES];
	struct text text = TEXT(line);

	add_graph(&text, json_object_get(course, "utilization"), 100, 100);
	page_line(page, TONE_PLAIN, "%3s  %-*s%s", index.text, LEAD_COLUMNS - 5, "use", line);
	text = TEXT(line);
	add_graph(&text, json_object_get(course, "memory_bytes"), 1, memory_top(gpu));
	page_line(page, TONE_PLAIN, "%-*s%s", LEAD_COLUMNS, "     memory", line);
}

static void print_marks(struct page *page, const json_t *listed)
{
	const struct mark *weightiest[STEPS_MAX] = { NULL };
	char line[STEPS_MAX + 1] = "";

	for (size_t i = 0; i < json_array_size(listed); i++) {
		const json_t *item = json_array_get(listed, i);
		const struct mark *mark = find_mark(json_get_text(item, "kind"));
		size_t step = (size_t)json_get_count(item, "step", STEPS_MAX - 1);

		while (strlen(line) <= step)
			line[strlen(line)] = ' ';
		if (!weightiest[step] || mark < weightiest[step])
			weightiest[step] = mark;
		line[step] = weightiest[step]->letter;
	}
	if (*line)
		page_line(page, TONE_ALARM, "%-*s%s", LEAD_COLUMNS, "     events", line);
}

void report_print_timeline(struct page *page, const json_t *report)
{
	const json_t *timeline = json_object_get(report, "timeline");
	const json_t *courses = json_object_get(timeline, "gpus");
	struct reading step_ns = report_number(json_object_get(timeline, "step_s"), SEC);

	if (!json_array_size(courses))
		return;
	page_put(page, "");
	page_line(page, TONE_PLAIN, "TIMELINE, %s to a column",
		  format_duration((int64_t)step_ns.value).text);
	for (size_t i = 0; i < json_array_size(courses); i++)
		print_course(page, json_array_get(courses, i),
			     json_array_get(json_object_get(report, "gpus"), i));
	print_marks(page, json_object_get(timeline, "marks"));
}
