/* An inspection for people, and for programs. */
#pragma once

#include "base/json.h"
#include "inspect/inspection.h"

#define VIEW_TEXT_MAX 16384

/* Adds inert lines, whose number does not grow with the tree. */
void view_as_text(const struct inspection *inspection, struct text *text);

json_t *view_as_json(const struct inspection *inspection);
