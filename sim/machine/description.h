/* A machine from a JSON file. docs/simulator.md gives the format. */
#pragma once

#include "machine/machine.h"

/* Fills in the name and the GPUs, and the driver's version if the file has one. */
int description_load(struct machine *machine, const char *path, struct error *error);
