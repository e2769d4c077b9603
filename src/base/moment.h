/* A time in the past, as people type it. */
#pragma once

#include <stdint.h>

/*
 * Takes a duration before @now_wall_ns (7d, 2 hours ago), today, yesterday, or a date with the year
 * first and maybe a time (2026-12-01 14:30), which is local unless a zone follows.
 */
int moment_parse(const char *string, int64_t now_wall_ns, int64_t *ret_wall_ns);
