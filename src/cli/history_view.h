/* The history as tables, and as the rows of JSON and CSV. */
#pragma once

#include "history/totals.h"

/* Zeroed, it is empty. To look a user up can take a round trip to a directory server. */
struct user_names {
	struct {
		uid_t uid;
		char name[USER_NAME_MAX];
	} slots[251];
};

/* Valid until the next call. */
const char *user_names_find(struct user_names *names, uid_t uid);

void history_print_runs(const struct history *history, struct user_names *names);
void history_print_totals(const struct totals *totals, bool by_gpu, struct user_names *names);

json_t *history_run_json(const struct entry *entry, const char *user);
json_t *history_run_flat(const struct entry *entry, const char *user);

/* Flat. @user is NULL for a GPU's. */
json_t *history_total_json(const struct total *total, const char *user);
