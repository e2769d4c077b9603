/* Masks what could identify a person, a project or a card, and keeps what a replay depends on. */
#pragma once

#include "capture/format.h"

/* Returns false if memory ran out. @capture may then still hold secrets. */
bool disguise_capture(json_t *capture);
