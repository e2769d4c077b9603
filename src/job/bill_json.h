/* The bill as the report gives it. */
#pragma once

#include "job/record.h"

/* Adds "gpus", the host's figures, "timeline" and "hints". */
void bill_put_json(json_t **report, const struct record *record);
