/* Our lines on standard error. Whatever they quote reaches the terminal as plain text. */
#pragma once

#include <stdbool.h>

enum tone {
	TONE_PLAIN,
	TONE_GOOD,
	TONE_DOUBT,
	TONE_ALARM,
};

/* Waits for a reader that is behind, unless a signal asks us to end. */
void say(enum tone tone, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Drops the line instead: a paused terminal must not blind the guard or hold up the queue. */
void say_in_passing(enum tone tone, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The same for several lines, which share one short wait. Empty ones are left out. */
void say_lines_in_passing(char *lines);

/* The escape sequences around text of this tone on @fd; empty where colour is not wanted. */
const char *tone_start(enum tone tone, int fd);
const char *tone_end(enum tone tone, int fd);
