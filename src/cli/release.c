#include <stdlib.h>

#include "cli/command.h"
#include "job/say.h"

static int release_main(const struct options *options)
{
	(void)options;
	say(TONE_PLAIN, "release does nothing yet");
	return EXIT_FAILURE;
}

const struct command release_command = {
	.name = "release",
	.summary = "end a reservation, or cancel waiters",
	.usage = "[ID]... | --queued",
	.description = "",
	.examples = "  gpudibs release\n",
	.bit = FOR_RELEASE,
	.usage_status = EXIT_USAGE,
	.main = release_main,
};
