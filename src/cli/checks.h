/* The checks of verify and doctor, on standard output. */
#pragma once

#include "base/check.h"

/* One line, and its remedy below it. It fits checks.tell, and is flushed at once. */
void checks_print_one(const struct check *check);

/* Fails with -ENOMEM, having said so and printed nothing. */
int checks_print_json(const struct checks *checks);
