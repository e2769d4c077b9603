#include <stdlib.h>

#include "cli/command.h"
#include "job/say.h"

static int doctor_main(const struct options *options)
{
	(void)options;
	say(TONE_PLAIN, "doctor has no checks yet");
	return EXIT_FAILURE;
}

const struct command doctor_command = {
	.name = "doctor",
	.summary = "say which guarantees hold on this machine, and how to get the rest",
	.usage = "[--json] [--capture FILE]",
	.description = "",
	.examples = "  gpudibs doctor\n",
	.bit = FOR_DOCTOR,
	.usage_status = EXIT_USAGE,
	.main = doctor_main,
};
