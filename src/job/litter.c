#include "job/litter.h"

#include "base/clock.h"
#include "job/say.h"
#include "proc/holdings.h"
#include "shm/sweep.h"

#define LEFT_LINES_MAX 5

struct tally {
	struct journal *journal;
	bool failed, speaks;
	size_t removed, left_aloud;
	uint64_t removed_bytes;
};

static void note(const struct sweeping *sweeping, void *data)
{
	struct tally *tally = data;
	struct event event = {
		.kind = sweeping->removed ? EVENT_SHM_REMOVED : EVENT_SHM_LEFT,
		.harmless = true,
		.silent = true,
		.at_ns = clock_now_ns(),
		.bytes = sweeping->bytes,
	};

	text_format(event.path, SHM_PATH "/%s", sweeping->name);
	text_set(event.reason, sweeping->reason);
	text_format(event.message, "%s %s (%s)%s%s", sweeping->removed ? "removed" : "left",
		    event.path, format_size(event.bytes).text, *event.reason ? ": " : "",
		    event.reason);
	if (sweeping->removed) {
		tally->removed++;
		tally->removed_bytes += sweeping->bytes;
	} else if (tally->failed || (tally->speaks && !sweeping->expected)) {
		event.silent = tally->left_aloud++ >= LEFT_LINES_MAX;
	}
	journal_add(tally->journal, &event);
}

bool litter_sweep(const struct segments *segments, const struct policy *policy, bool survivors,
		  struct journal *journal)
{
	bool failed = record_failed(journal->record);
	/* Many a sound program leaves a little, and a sound run is not to be noisy. */
	struct tally tally = { .journal = journal,
			       .failed = failed,
			       .speaks = failed || policy_speaks(policy, false) };
	struct sweep sweep = {
		.rules = &policy->shm_rules,
		.failed = failed,
		.survivors = survivors,
		.report = note,
		.data = &tally,
	};
	size_t postponed = shm_sweep(segments, &sweep);

	if (tally.left_aloud > LEFT_LINES_MAX)
		say(TONE_PLAIN, "left %zu more in " SHM_PATH "; --events and --report list them",
		    tally.left_aloud - LEFT_LINES_MAX);
	if (tally.removed && tally.speaks)
		say(TONE_PLAIN, "removed %zu segment%s (%s) that the job left in " SHM_PATH,
		    tally.removed, plural(tally.removed), format_size(tally.removed_bytes).text);
	if (segments->overflowed)
		say(TONE_DOUBT,
		    "there were over %d new files in " SHM_PATH " at once, and the rest were not "
		    "followed; --private-shm has no such limit",
		    SEGMENTS_MAX);
	return postponed;
}
