#include <fcntl.h>
#include <string.h>

#include "cli/command.h"
#include "job/ledger.h"
#include "job/remnant.h"
#include "job/say.h"
#include "shm/owned_reclaim.h"
#include "shm/space.h"
#include "shm/sweep.h"

struct cleaner {
	const struct options *options;
	size_t jobs, owned;
	bool incomplete;
};

__attribute__((format(printf, 1, 2))) static void print_line(const char *format, ...)
{
	char raw[PATH_MAX], inert[PATH_MAX];
	struct text line = TEXT(inert);
	va_list args;

	va_start(args, format);
	vsnprintf(raw, sizeof(raw), format, args);
	va_end(args);
	text_add_inert(&line, raw);
	puts(inert);
	fflush(stdout);
}

static void print_sweeping(const struct sweeping *sweeping, void *data)
{
	const struct cleaner *cleaner = data;
	const char *verb = !sweeping->removed	       ? "left"
			   : cleaner->options->dry_run ? "would remove"
						       : "removed";

	print_line("  %s " SHM_PATH "/%s (%s)%s%s", verb, sweeping->name,
		   format_size(sweeping->bytes).text, *sweeping->reason ? ": " : "",
		   sweeping->reason);
}

/* Returns whether some of the job is still there afterwards. */
static bool end_orphans(const struct cleaner *cleaner, const struct legacy *legacy)
{
	scoped(family_clear) struct family family;
	scoped(members_clear) struct members members = { 0 };
	size_t living = 0;

	family_init_remnant(&family, legacy->first, &legacy->processes);
	family_gather(&family, &members);
	for (size_t i = 0; i < members.count; i++) {
		const struct process *process = &members.items[i].process;

		living += !process->ended;
		if (!process->ended)
			print_line("  %s pid %d (%s)",
				   !legacy->ends_orphans       ? "sparing"
				   : cleaner->options->dry_run ? "would end"
							       : "ending",
				   process->ref.pid, process->name);
	}
	if (!living || !legacy->ends_orphans || cleaner->options->dry_run)
		return members.multiplexer.ref.pid || (living && !legacy->ends_orphans);
	return remnant_end(&family, &cleaner->options->policy) < 0 || members.multiplexer.ref.pid;
}

/* Returns whether the ledger has served its purpose. */
static bool clean_up_after(struct cleaner *cleaner, const struct legacy *legacy,
			   const struct segments *segments)
{
	struct process self;

	if (!legacy->this_boot)
		return true;
	cleaner->jobs++;
	if (!legacy->this_namespace || !legacy->first.start_ticks ||
	    process_read(getpid(), &self) < 0) {
		print_line("job %d (%s) ran in another PID namespace; run gpudibs clean there",
			   legacy->first.pid, legacy->program);
		return false;
	}
	if (process_running(legacy->first)) {
		print_line("job %d (%s) still runs, with no supervisor; end it first",
			   legacy->first.pid, legacy->program);
		return false;
	}

	print_line("job %d (%s) has ended", legacy->first.pid, legacy->program);

	struct sweep sweep = {
		.rules = &legacy->rules,
		.failed = !legacy->succeeded,
		.survivors = end_orphans(cleaner, legacy),
		.dry_run = cleaner->options->dry_run,
		.skips_owned = true,
		.doomed = legacy->ends_orphans ? &legacy->processes : NULL,
		.report = print_sweeping,
		.data = cleaner,
	};

	if (legacy->unreached)
		print_line("  its segments are in another " SHM_PATH "; run gpudibs clean there");
	return shm_sweep(segments, &sweep) == 0 && !sweep.survivors && !legacy->unreached;
}

static void consider(struct cleaner *cleaner, const struct shelf *shelf, const char *id)
{
	scoped(segments_close) struct segments segments;
	scoped(legacy_clear) struct legacy legacy = { 0 };
	scoped(ledger_close) struct ledger ledger;

	(void)segments_open(&segments, shm_open_dir(0));
	ledger_init_at(&ledger, shelf, id);

	int r = ledger_take(&ledger, &segments, &legacy);

	if (r == 0 && !clean_up_after(cleaner, &legacy, &segments))
		r = -EBUSY;
	if (r == 0 && !cleaner->options->dry_run)
		ledger_remove(&ledger);
	if (r < 0 && r != -EBUSY && r != -EPERM && r != -ENOENT) {
		say(TONE_PLAIN, "cannot read %s: %s", ledger.path,
		    r == -EPROTO    ? "a later gpudibs wrote it; use that one"
		    : r == -EBADMSG ? "it is damaged; remove it"
				    : strerror(-r));
		cleaner->incomplete = true;
	}
}

static void search(struct cleaner *cleaner, const struct shelf *shelf)
{
	scoped_dir DIR *dir = file_open_dir(AT_FDCWD, shelf->directory);

	if (!dir) {
		say(TONE_PLAIN, "cannot list %s, where jobs are recorded: %s", shelf->directory,
		    strerror(errno));
		cleaner->incomplete = true;
	}
	for (const char *name; dir && (name = file_next(dir));)
		if (text_after(name, shelf->prefix))
			consider(cleaner, shelf, text_after(name, shelf->prefix));
}

static void print_owned(const struct sweeping *sweeping, void *data)
{
	struct cleaner *cleaner = data;

	if (!cleaner->owned++)
		print_line("owned segments");
	print_sweeping(sweeping, cleaner);
}

/* These need no ledger: each names its owner. */
static void reclaim_owned(struct cleaner *cleaner)
{
	scoped_fd int dir_fd = shm_open_dir(0);
	struct sweep sweep = { .dry_run = cleaner->options->dry_run,
			       .report = print_owned,
			       .data = cleaner };

	if (dir_fd >= 0)
		(void)owned_reclaim_all(dir_fd, &sweep);
}

static int clean_main(const struct options *options)
{
	struct cleaner cleaner = { .options = options };

	if (*options->operands) {
		say(TONE_PLAIN, "clean takes no '%s'; it finds your dead jobs by itself",
		    *options->operands);
		return EXIT_USAGE;
	}

	struct shelf shelves[LEDGER_SHELVES_MAX];

	for (size_t i = ledger_shelves(shelves); i--;)
		search(&cleaner, &shelves[i]);
	reclaim_owned(&cleaner);
	if (!cleaner.jobs && !cleaner.owned && !cleaner.incomplete)
		puts("nothing to clean: no dead job of yours is on record");
	return cleaner.incomplete;
}

const struct command clean_command = {
	.name = "clean",
	.summary = "remove what your dead jobs left when gpudibs was killed with them",
	.usage = "[OPTION]...",
	.description =
		"Finish the work of runs of yours that were killed, supervisor and all: end the\n"
		"job's orphans, and remove its temporary segments from /dev/shm. It touches only\n"
		"what that run had proved to be its job's, and no job that still runs. It also\n"
		"removes your segments from gpudibs_shm_create(3) whose owners have died.\n",
	.examples = "  gpudibs clean --dry-run\n"
		    "  gpudibs clean\n",
	.bit = FOR_CLEAN,
	.usage_status = EXIT_USAGE,
	.main = clean_main,
};
