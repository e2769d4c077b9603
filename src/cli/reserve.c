#include <stdlib.h>

#include "cli/command.h"
#include "job/say.h"

static int reserve_main(const struct options *options)
{
	(void)options;
	say(TONE_PLAIN, "reserve does nothing yet");
	return EXIT_FAILURE;
}

const struct command reserve_command = {
	.name = "reserve",
	.summary = "hold GPUs for interactive work",
	.usage = "--for DURATION [OPTION]...",
	.description = "",
	.examples = "  gpudibs reserve\n",
	.bit = FOR_RESERVE,
	.usage_status = EXIT_USAGE,
	.main = reserve_main,
};
