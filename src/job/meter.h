/* Turns the guard's snapshots into the bill, and into events when a GPU is throttled or faults. */
#pragma once

#include "job/guard.h"

void meter_read(const struct guard *guard, const struct scene *scene);
