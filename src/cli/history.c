#include <stdlib.h>

#include "cli/command.h"
#include "job/say.h"

static int history_main(const struct options *options)
{
	(void)options;
	say(TONE_PLAIN, "history does nothing yet");
	return EXIT_FAILURE;
}

const struct command history_command = {
	.name = "history",
	.summary = "show past runs, and who used what",
	.usage = "[OPTION]...",
	.description = "",
	.examples = "  gpudibs history\n",
	.bit = FOR_HISTORY,
	.usage_status = EXIT_USAGE,
	.main = history_main,
};
