#include <stdlib.h>

#include "cli/command.h"
#include "job/say.h"

static int verify_main(const struct options *options)
{
	(void)options;
	say(TONE_PLAIN, "verify has no checks yet");
	return EXIT_FAILURE;
}

const struct command verify_command = {
	.name = "verify",
	.summary = "prove through the GPU runtime that a mask confines a process",
	.usage = "[OPTION]...",
	.description = "",
	.examples = "  gpudibs verify\n",
	.bit = FOR_VERIFY,
	.usage_status = EXIT_USAGE,
	.main = verify_main,
};
