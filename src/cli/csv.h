/* Rows for a spreadsheet, on standard output, in which text stays text. */
#pragma once

#include "base/json.h"

/* Each takes a flat object: one prints its keys, and the other its values, with null empty. */
void csv_print_heading(json_t *row);
void csv_print_row(json_t *row);
