#include "cli/top/layout.h"

#define STRIP_COLUMNS 26
/* Each includes the part's titles. */
#define JOB_LINES 7
#define GRAPH_LINES_LEAST 4
#define GRAPH_LINES_MOST 9
/* From this height on, the GPUs, the graphs and the jobs get a blank line above. */
#define AIRY_LINES 36

static int divide_up(int dividend, int divisor)
{
	return (dividend + divisor - 1) / divisor;
}

static int take(int *room, int lines)
{
	lines = larger(smaller(lines, *room), 0);
	*room -= lines;
	return lines;
}

static int count_strips(int width, int lines, int gpus)
{
	return larger(smaller(divide_up(gpus, larger(lines - 1, 1)), width / STRIP_COLUMNS), 1);
}

/* Returns the line below @part, which has @air above it unless it is empty. */
static int place(struct area *part, int y, int width, int air)
{
	*part = (struct area){ 0, y + (part->height ? air : 0), width, part->height };
	return part->y + part->height;
}

struct layout layout_plan(int width, int height, const struct contents *contents)
{
	struct layout layout = { 0 };
	int air = height >= AIRY_LINES, room = height - 3 * air;

	layout.header.height = take(&room, 1);
	layout.footer.height = take(&room, room > 2);
	layout.notices.height = take(&room, smaller(contents->notices, larger(room / 4, 1)));

	/* These shares ignore how many processes there are, or the screen would jump with each. */
	int job_lines = larger(smaller(JOB_LINES, room / 2), room / 3);
	int queue_lines = contents->waiters && room > JOB_LINES
				  ? 1 + smaller(contents->waiters, larger(room / 8, 1))
				  : 0;
	int gpu_lines = room - job_lines - queue_lines;

	layout.strips = count_strips(width, gpu_lines, contents->gpus);
	layout.gpus.height =
		take(&room, smaller(1 + divide_up(contents->gpus, layout.strips), gpu_lines));
	layout.queue.height = take(&room, queue_lines);
	if (contents->graphs && room - job_lines >= GRAPH_LINES_LEAST)
		layout.graphs.height =
			take(&room, smaller(larger((room - job_lines) / 2, GRAPH_LINES_LEAST),
					    GRAPH_LINES_MOST));
	/* A long queue gets the lines that the jobs leave empty. */
	if (queue_lines)
		layout.queue.height +=
			take(&room, smaller(1 + contents->waiters - queue_lines,
					    room - 2 - larger(contents->job_rows, 1)));
	layout.jobs.height = room + (layout.graphs.height ? 0 : air);

	int y = place(&layout.header, 0, width, 0);

	y = place(&layout.notices, y, width, 0);
	y = place(&layout.gpus, y, width, air);
	y = place(&layout.graphs, y, width, air);
	y = place(&layout.jobs, y, width, air);
	y = place(&layout.queue, y, width, 0);
	place(&layout.footer, y, width, 0);
	return layout;
}
