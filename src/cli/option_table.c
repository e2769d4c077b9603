#include "cli/option_table.h"

#include "base/clock.h"
#include "gpu/backend.h"
#include "proc/signals.h"

#define FOR_GUARDS (FOR_RUN | FOR_WATCH)
#define RETRIES_MAX 1000000
#define PRIVATE_SHM_LEAST_BYTES 4096

/* The position of @value among @words, which end with NULL. */
static int choose(const char *value, const char *const *words, struct error *error)
{
	char buffer[128];
	struct text list = TEXT(buffer);

	for (int i = 0; words[i]; i++) {
		if (strcasecmp(value, words[i]) == 0)
			return i;
		text_separate(&list, words[i + 1] ? ", " : " or ");
		text_add(&list, "%s", words[i]);
	}
	return error_set(error, -EINVAL, "'%s' is not one of its values; use %s", value, buffer);
}

#define CHOOSE(value, error, ...) choose(value, (const char *const[]){ __VA_ARGS__, NULL }, error)

static int read_duration(const char *value, struct error *error, int64_t *ret_ns)
{
	int r = parse_duration(value, ret_ns);

	if (r < 0)
		return error_set(error, r,
				 "'%s' is %s; write it like 90s, 250ms, 1h30m or 01:30:00", value,
				 r == -ERANGE ? "too long" : "not a duration");
	return 0;
}

static int take_gpus(struct options *options, const char *value, struct error *error)
{
	bool all = strcasecmp(value, "all") == 0, none = strcasecmp(value, "none") == 0;
	uint64_t count = 0;
	int r = all || none ? 0 : parse_number(value, REQUEST_ALL - 1, &count);

	if (r == -ERANGE)
		return error_set(error, r, "no machine has %s GPUs; ask for fewer, or all", value);
	if (r < 0 && *value && (strpbrk(value + 1, ",-: ")))
		return error_set(error, r,
				 "it takes a number of GPUs, and '%s' looks like ids; to name "
				 "particular GPUs, use --gpu-ids",
				 value);
	if (r < 0)
		return error_set(error, r,
				 "'%s' is not a number of GPUs; use a number, all or none", value);

	options->request.count = all ? REQUEST_ALL : (unsigned int)count;
	options->no_gpus = !options->request.count;
	options->zero_gpus = options->no_gpus && !none;
	return 0;
}

static int take_gpu_ids(struct options *options, const char *value, struct error *error)
{
	if (options->request.ids)
		return error_set(error, -EINVAL,
				 "it is given twice; put all in one list, like %s,%s",
				 options->request.ids, value);
	if (strcasecmp(value, "all") == 0 || strcasecmp(value, "none") == 0)
		return error_set(error, -EINVAL,
				 "it takes a list like 0,2-3; for %s, use gpudibs run --gpus %s",
				 value, value);
	options->request.ids = value;
	return 0;
}

static int take_vendor(struct options *options, const char *value, struct error *error)
{
	const char *names[VENDOR_COUNT + 1] = { NULL };

	for (unsigned int vendor = 0; vendor < VENDOR_COUNT; vendor++)
		names[vendor] = backends[vendor]->name;
	options->request.vendor = value;
	return choose(value, names, error);
}

static int take_wait(struct options *options, const char *value, struct error *error)
{
	if (strcasecmp(value, "forever") != 0)
		return read_duration(value, error, &options->wait_ns);
	options->wait_ns = NEVER;
	return 0;
}

static int take_timeout(struct options *options, const char *value, struct error *error)
{
	int r = read_duration(value, error, &options->policy.timeout_ns);

	/* As for timeout(1). */
	options->policy.timeout_ns = options->policy.timeout_ns ?: NEVER;
	return r;
}

static int take_grace(struct options *options, const char *value, struct error *error)
{
	return read_duration(value, error, &options->policy.grace_ns);
}

static int take_interval(struct options *options, const char *value, struct error *error)
{
	int r = read_duration(value, error, &options->interval_ns);

	if (r == 0 && (options->interval_ns < 100 * MSEC || options->interval_ns > 3600 * SEC))
		return error_set(error, -ERANGE, "'%s' is not between 100ms and 1h", value);
	return r;
}

static int read_span(const char *value, struct error *error, int64_t *ret_ns)
{
	int r = read_duration(value, error, ret_ns);

	return r == 0 && !*ret_ns ? error_set(error, -ERANGE,
					      "'%s' is no time at all; write it like 2h", value)
				  : r;
}

static int take_for(struct options *options, const char *value, struct error *error)
{
	return read_span(value, error, &options->for_ns);
}

static int take_idle(struct options *options, const char *value, struct error *error)
{
	return read_span(value, error, &options->idle_ns);
}

static int take_min_memory(struct options *options, const char *value, struct error *error)
{
	return request_parse_size(value, error, &options->request.min_memory_bytes);
}

static int take_share(struct options *options, const char *value, struct error *error)
{
	return request_parse_size(value, error, &options->request.share_bytes);
}

static int take_on_intruder(struct options *options, const char *value, struct error *error)
{
	int r = CHOOSE(value, error, "warn", "error", "kill", "evict");

	options->policy.on_intruder = (enum reaction)r;
	return r;
}

static int take_on_stray(struct options *options, const char *value, struct error *error)
{
	int r = CHOOSE(value, error, "warn", "error", "kill");

	options->policy.on_stray = (enum reaction)r;
	return r;
}

static int take_on_worker_death(struct options *options, const char *value, struct error *error)
{
	int r = CHOOSE(value, error, "warn", "error", "kill");

	options->policy.on_worker_death = (enum reaction)r;
	return r;
}

static int read_globs(const char *value, struct error *error, struct globs *globs)
{
	scoped_free char *list = strdup(value);
	int r = list ? 0 : -ENOMEM;

	for (char *rest = list; r == 0 && rest;)
		r = globs_add(globs, text_trim(strsep(&rest, ",")));
	if (r == -EINVAL)
		return error_set(
			error, r,
			"'%s' does not name files of /dev/shm itself; write it like 'cache_*'",
			value);
	return r < 0 ? error_set(error, r, "out of memory") : 0;
}

static int take_keep_shm(struct options *options, const char *value, struct error *error)
{
	return read_globs(value, error, &options->policy.shm_rules.keep);
}

static int take_clean_shm(struct options *options, const char *value, struct error *error)
{
	return read_globs(value, error, &options->policy.shm_rules.clean);
}

static int take_private_shm(struct options *options, const char *value, struct error *error)
{
	uint64_t bytes = 0;

	/* To tmpfs, 0 would mean no limit; and a bare 8 is not meant as bytes. */
	if (value && (parse_size(value, &bytes) < 0 || bytes < PRIVATE_SHM_LEAST_BYTES))
		return error_set(error, -EINVAL,
				 "'%s' is not a size of 4K or more; write it like 512M or 8G",
				 value);
	options->policy.private_shm = true;
	options->policy.private_shm_bytes = bytes;
	return 0;
}

static int take_orphans(struct options *options, const char *value, struct error *error)
{
	int r = CHOOSE(value, error, "kill", "wait", "keep");

	options->policy.orphans = (enum orphans)r;
	return r;
}

static int take_export(struct options *options, const char *value, struct error *error)
{
	int r = CHOOSE(value, error, "index", "uuid");

	options->mask_form = r ? MASK_UUID : MASK_INDEX;
	return r;
}

static int take_by(struct options *options, const char *value, struct error *error)
{
	options->by = value;
	return CHOOSE(value, error, "user", "gpu");
}

static int take_signal(struct options *options, const char *value, struct error *error)
{
	if (signal_parse(value, &options->policy.signal) < 0)
		return error_set(error, -EINVAL,
				 "'%s' is not a signal; write it like TERM, SIGINT or 15", value);
	return 0;
}

static int take_tolerate(struct options *options, const char *value, struct error *error)
{
	struct text rules = { options->tolerates, sizeof(options->tolerates),
			      strlen(options->tolerates) };
	scoped_free char *list = strdup(value);
	int r = list ? 0 : error_set(error, -ENOMEM, "out of memory");

	for (char *rest = list; r == 0 && rest;) {
		const char *rule = text_trim(strsep(&rest, ","));

		text_separate(&rules, "\n");
		text_add(&rules, "%s", rule);
		r = tolerance_add(&options->policy.tolerance, rule, error);
	}
	return r;
}

static int take_retry(struct options *options, const char *value, struct error *error)
{
	uint64_t count;

	if (parse_number(value, RETRIES_MAX, &count) < 0)
		return error_set(error, -EINVAL, "'%s' is not a number from 0 to %d", value,
				 RETRIES_MAX);
	options->retries = (unsigned int)count;
	return 0;
}

static int take_pid(struct options *options, const char *value, struct error *error)
{
	uint64_t pid = 0;

	if (parse_number(value, INT32_MAX, &pid) < 0 || !pid)
		return error_set(error, -EINVAL,
				 "'%s' is not a pid; give one, that of the job's first process",
				 value);
	options->pid = (pid_t)pid;
	return 0;
}

/* For an option that cannot be wrong. */
#define SETTER(name, assignment)                                                         \
	static int name(struct options *options, const char *value, struct error *error) \
	{                                                                                \
		(void)value;                                                             \
		(void)error;                                                             \
		options->assignment;                                                     \
		return 0;                                                                \
	}

SETTER(take_ignore_mask, request.ignore_mask = true)
SETTER(take_no_lease, no_lease = true)
SETTER(take_nonblock, wait_ns = 0)
SETTER(take_fifo, fifo = true)
SETTER(take_all_users, all_users = true)
SETTER(take_note, note = value)
SETTER(take_strict, policy.strict = true)
SETTER(take_report, report = value)
SETTER(take_events, events = value)
SETTER(take_quiet, policy.voice = VOICE_NEVER)
SETTER(take_verbose, policy.voice = VOICE_ALWAYS)
SETTER(take_trace, policy.trace = true)
SETTER(take_fence, policy.fence = true)
SETTER(take_capture, capture = value)
SETTER(take_model, request.model = value)
SETTER(take_cidfile, cidfile = value)
SETTER(take_extend, extend = value ?: "")
SETTER(take_queued, queued = true)
SETTER(take_since, since = value)
SETTER(take_csv, csv = true)
SETTER(take_dry_run, dry_run = true)
SETTER(take_json, json = true)
SETTER(take_help, help = true)

const struct option_spec option_table[] = {
	{ "pid", "PID", FOR_WATCH, take_pid, "the job's first process", 0 },
	{ "for", "DURATION", FOR_RESERVE, take_for, "how long to hold the GPUs", 0 },
	{ "idle", "DURATION", FOR_RESERVE, take_idle, "give them up once unused for this long", 0 },
	{ "extend", "[=ID]", FOR_RESERVE, take_extend, "prolong this reservation instead", 0 },
	{ "queued", NULL, FOR_RELEASE, take_queued, "cancel all your waiters", 0 },
	{ "gpus", "N|all|none", FOR_RUN | FOR_RESERVE, take_gpus,
	  "how many (those of an inherited mask, or 1)", 0 },
	{ "gpu-ids", "LIST", FOR_GUARDS | FOR_RESERVE, take_gpu_ids,
	  "which: 0,2-3, UUIDs or PCI addresses", 0 },
	{ "vendor", "nvidia|amd|intel", FOR_RUN | FOR_RESERVE, take_vendor,
	  "whose, on a machine that has several", 0 },
	{ "model", "TEXT", FOR_RUN | FOR_RESERVE, take_model, "only GPUs with this in their name",
	  0 },
	{ "min-memory", "SIZE", FOR_RUN | FOR_RESERVE, take_min_memory,
	  "only GPUs with this much memory", 0 },
	{ "share", "SIZE", FOR_RUN, take_share, "share one GPU, within this much memory", 0 },
	{ "ignore-mask", NULL, FOR_RUN | FOR_RESERVE, take_ignore_mask,
	  "choose from the whole machine", 0 },
	{ "export", "index|uuid", FOR_RUN | FOR_RESERVE, take_export,
	  "form of the visibility variables (index)", 0 },
	{ "fence", NULL, FOR_RUN, take_fence, "the job cannot open GPUs outside its lease", 0 },
	{ "no-lease", NULL, FOR_RUN, take_no_lease, "only supervise: no queue, mask or guard", 0 },
	{ "fifo", NULL, FOR_LOCK, take_fifo, "let no later comer go first", 0 },
	{ "all-users", NULL, FOR_LOCK, take_all_users,
	  "the mutex that all users share, not your own", 0 },
	{ "wait", "DURATION", FOR_RUN | FOR_RESERVE | FOR_LOCK, take_wait,
	  "how long to queue (for ever)", 0 },
	{ "nonblock", NULL, FOR_RUN | FOR_RESERVE | FOR_LOCK, take_nonblock, "do not queue", 0 },
	{ "note", "TEXT", FOR_GUARDS | FOR_RESERVE, take_note, "what others see in gpudibs status",
	  0 },
	{ "on-intruder", "ACTION", FOR_GUARDS, take_on_intruder,
	  "warn, error, kill or evict (warn)", 0 },
	{ "on-stray", "ACTION", FOR_GUARDS, take_on_stray, "warn, error or kill (warn)", 0 },
	{ "on-worker-death", "ACTION", FOR_RUN, take_on_worker_death, "warn, error or kill (warn)",
	  0 },
	{ "trace", NULL, FOR_RUN, take_trace, "see every death, with ptrace; blocks debuggers", 0 },
	{ "tolerate", "RULE", FOR_GUARDS | FOR_RESERVE, take_tolerate,
	  "GLOB, user:USER, pid:PID, memory:SIZE or none", 0 },
	{ "strict", NULL, FOR_GUARDS, take_strict, "exit 123 unless the verdict is clean", 0 },
	{ "strict", NULL, FOR_REPORT, take_strict, "exit 1 unless the verdict is clean", 0 },
	{ "retry", "N", FOR_RUN, take_retry, "run again, up to N times, while disturbed", 0 },
	{ "timeout", "DURATION", FOR_GUARDS, take_timeout, "stop the job after this long", 0 },
	{ "signal", "SIG", FOR_GUARDS, take_signal, "what error and --timeout send (TERM)", 0 },
	{ "grace", "DURATION", FOR_GUARDS, take_grace, "time from then until SIGKILL (10s)", 0 },
	{ "orphans", "kill|wait|keep", FOR_RUN, take_orphans,
	  "for what the first process leaves (kill)", 0 },
	{ "keep-shm", "GLOB", FOR_RUN, take_keep_shm, "segments of /dev/shm to leave there", 0 },
	{ "clean-shm", "GLOB", FOR_RUN, take_clean_shm, "further segments of the job to remove",
	  0 },
	{ "private-shm", "[=SIZE]", FOR_RUN, take_private_shm,
	  "a /dev/shm for the job alone (half the RAM)", 0 },
	{ "cidfile", "FILE", FOR_RUN, take_cidfile,
	  "the container named in FILE is the job's; %i lease id", 0 },
	{ "since", "WHEN", FOR_HISTORY, take_since, "a duration such as 7d, or a date", 0 },
	{ "by", "user|gpu", FOR_HISTORY, take_by, "totals instead of runs", 0 },
	{ "csv", NULL, FOR_HISTORY, take_csv, "print CSV", 0 },
	{ "dry-run", NULL, FOR_CLEAN, take_dry_run, "only say what would be done", 'n' },
	{ "grace", "DURATION", FOR_CLEAN, take_grace, "time from SIGTERM until SIGKILL (10s)", 0 },
	{ "report", "FILE", FOR_GUARDS, take_report, "final JSON; %h host, %r rank, %i lease id",
	  0 },
	{ "events", "FILE", FOR_GUARDS, take_events, "events as they happen, as JSON lines", 0 },
	{ "quiet", NULL, FOR_GUARDS, take_quiet, "do not name the GPUs and the verdict", 'q' },
	{ "verbose", NULL, FOR_GUARDS, take_verbose, "name them even without a terminal", 'v' },
	{ "interval", "DURATION", FOR_TOP, take_interval, "time between samples (1s)", 0 },
	{ "gpu-ids", "LIST", FOR_VERIFY, take_gpu_ids, "which GPUs to test (all)", 0 },
	{ "wait", "DURATION", FOR_VERIFY, take_wait, "how long to queue for them (for ever)", 0 },
	{ "nonblock", NULL, FOR_VERIFY, take_nonblock, "do not queue", 0 },
	{ "tolerate", "RULE", FOR_VERIFY, take_tolerate, "use to test beside, as for gpudibs run",
	  0 },
	{ "timeout", "DURATION", FOR_VERIFY, take_timeout, "when a runtime counts as hung (60s)",
	  0 },
	{ "export", "index|uuid", FOR_VERIFY, take_export, "form of the mask to test (index)", 0 },
	{ "capture", "FILE", FOR_DOCTOR, take_capture,
	  "save the drivers' answers, for gpudibs-sim --replay", 0 },
	{ "json", NULL,
	  FOR_STATUS | FOR_INSPECT | FOR_REPORT | FOR_VERIFY | FOR_DOCTOR | FOR_HISTORY |
		  FOR_RESERVE,
	  take_json, "print JSON", 0 },
	{ "help", NULL, FOR_ALL, take_help, "print this", 'h' },
	{ 0 },
};
