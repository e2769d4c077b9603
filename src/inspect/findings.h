/* What stands out in an inspection, and what to try next. */
#pragma once

#include "inspect/inspection.h"

#define FINDINGS_MAX 10

struct finding {
	const char *kind;
	pid_t pid; /* The one to look at first, or 0. */
	char message[192], advice[128];
};

/* At most one of each kind, causes before symptoms. */
struct findings {
	struct finding items[FINDINGS_MAX];
	size_t count;
};

void findings_draw(const struct inspection *inspection, struct findings *ret);

/* Of a zombie: "died of SIGKILL", "exited with 3", or just "ended". */
struct label findings_describe_end(const struct vitals *vitals);
