/* How the lines of the screen are shared out. */
#pragma once

#include "cli/top/canvas.h"

struct contents {
	int gpus, notices, job_rows, waiters;
	bool graphs;
};

/* From top to bottom. A part for which there is no room has no height. */
struct layout {
	struct area header, notices, gpus, graphs, jobs, queue, footer;
	int strips; /* GPUs that are too many for one table go into several, side by side. */
};

struct layout layout_plan(int width, int height, const struct contents *contents);
