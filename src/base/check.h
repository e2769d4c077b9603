/* The findings of verify and doctor: named checks, each with a result and its grounds. */
#pragma once

#include "base/json.h"

enum check_result {
	CHECK_PASS,
	CHECK_WARN,
	CHECK_FAIL,
	CHECK_SKIP, /* It could not run, which is never a pass. */
};

struct check {
	char name[96];
	enum check_result result;
	char detail[1024];
	char remedy[512]; /* What mends it, as a command where there is one; or empty. */
};

struct checks {
	struct check *items;
	size_t count;
	bool incomplete; /* Memory ran out. */
	/* If set, it hears of each check as it is added. */
	void (*tell)(const struct check *check);
};

void checks_clear(struct checks *checks);

/* @remedy may be NULL. The format gives the detail. */
void checks_add(struct checks *checks, const char *name, enum check_result result,
		const char *remedy, const char *format, ...) __attribute__((format(printf, 5, 6)));

size_t checks_count(const struct checks *checks, enum check_result result);
const char *check_result_name(enum check_result result);

/* NULL if memory ran out. */
json_t *checks_to_json(const struct checks *checks);
