/* Who has the other end of the pipes that a tree waits on. */
#pragma once

#include "inspect/inspection.h"

void pipes_find_peers(struct subjects *subjects);
