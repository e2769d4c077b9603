/* Variables for the caller's shell to evaluate. */
#pragma once

#include "base/json.h"
#include "base/variables.h"

/* Prints commands that sh, bash, zsh and fish all take. */
void exports_print(const struct variables *variables);

/* An object, with null for what is to be unset. */
json_t *exports_to_json(const struct variables *variables);

/* Adds a variable that records those so far, by which a later call can tell them for ours. */
void exports_sign(struct variables *variables, const char *name);

/* Whether the environment still has all the values that @name records. */
bool exports_are_intact(const char *name);
