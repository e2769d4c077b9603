#include <stdlib.h>

#include "cli/command.h"
#include "cli/exports.h"
#include "cli/roll.h"
#include "cli/setup.h"
#include "cli/wait.h"
#include "gpu/backend.h"
#include "job/say.h"
#include "lock/limits.h"
#include "lock/reservation.h"

/* The visibility variables as reserve has set them, to tell them from a mask of the user's. */
#define MASK_VARIABLE "GPUDIBS_RESERVATION_MASK"

static int fail(int status, const struct error *error)
{
	say(TONE_PLAIN, "%s", error->text);
	return status;
}

static int check_usage(const struct options *options, struct error *error)
{
	const struct request *request = &options->request;
	const char *extra =
		options->operands[options->extend && !*options->extend && *options->operands];

	if (extra)
		return error_set(error, -EINVAL,
				 "reserve takes no '%s'; write it like gpudibs reserve --for 2h "
				 "--gpu-ids 0,1, and use gpudibs run for a command",
				 extra);
	if (!options->for_ns)
		return error_set(error, -EINVAL, "say for how long, like --for 2h");
	if (options->for_ns > RESERVATION_LONGEST_NS)
		return error_set(error, -EINVAL, "--for is over 100 years; ask for less");
	if (options->no_gpus)
		return error_set(error, -EINVAL,
				 "--gpus asks for no GPU; for the GPU numbered 0, use --gpu-ids 0");
	if (options->extend && (request->count || request->ids))
		return error_set(error, -EINVAL,
				 "--extend keeps the GPUs that the reservation has; for others, "
				 "make another without it");
	return 0;
}

/* The limit is on its whole life, or else to extend it would be to jump the queue for ever. */
static int check_limit(int64_t span_ns, int64_t age_ns, struct error *error)
{
	struct limits limits;
	int r = limits_read(error, &limits);

	if (r < 0 || !limits.max_reserve_ns || span_ns <= limits.max_reserve_ns - age_ns)
		return r;
	if (!age_ns)
		return error_set(error, -EPERM,
				 "max-reserve in /etc/gpudibs.conf allows %s; ask for no more",
				 format_duration(limits.max_reserve_ns).text);
	return error_set(error, -EPERM,
			 "max-reserve in /etc/gpudibs.conf allows %s in all, of which %s is left; "
			 "ask for no more, and reserve anew when it ends",
			 format_duration(limits.max_reserve_ns).text,
			 format_duration(later(0, limits.max_reserve_ns - age_ns)).text);
}

static void describe_term(const struct claim *claim, int64_t span_ns, struct text *text)
{
	text_add(text, "for %s, ", format_duration(span_ns).text);
	reservation_describe(claim, text);
	if (claim->idle_ns)
		text_add(text, " or until unused for %s", format_duration(claim->idle_ns).text);
}

static json_t *claim_to_json(const struct claim *claim)
{
	return json_members(
		{ "schema", json_integer(1) }, { "id", json_text(claim->id) },
		{ "expires", json_timestamp(claim->expires_wall_ns) },
		{ "idle_limit_s", claim->idle_ns ? json_seconds(claim->idle_ns) : json_null() });
}

static int print_json(const json_t *json, struct error *error)
{
	scoped_free char *text = json_render(json, true);

	if (!text)
		return error_set(error, -ENOMEM, "out of memory");
	fputs(text, stdout);
	return 0;
}

static int find_extensible(const struct roll *roll, const struct options *options,
			   struct error *error, const struct posting **ret)
{
	const char *id = *options->extend ? options->extend : *options->operands;
	int r = id ? roll_find(roll, id, error, ret) : roll_find_current(roll, error, ret);

	if (r == -ENOENT) {
		struct error cause = *error;

		return error_set(error, r,
				 "%s. To take GPUs again, even with your processes on them, use "
				 "gpudibs reserve --for DURATION --gpu-ids LIST",
				 cause.text);
	}
	if (r == 0 && !claim_is_reservation(&(*ret)->claim))
		return error_set(error, -EINVAL, "%s is no reservation, and has no end to put off",
				 (*ret)->claim.id);
	if (r == 0 && (*ret)->uid != geteuid())
		return error_set(error, -EPERM, "%s is another user's, and only they can extend it",
				 (*ret)->claim.id);
	return r;
}

static int extend(const struct roll *roll, const struct options *options, struct error *error)
{
	const struct posting *posting = NULL;
	int r = find_extensible(roll, options, error, &posting)
			?: check_limit(options->for_ns,
				       later(1, clock_wall_ns() - posting->claim.since_wall_ns),
				       error);

	if (r < 0)
		return r;

	struct claim claim = posting->claim;

	r = reservation_extend(&roll->state, posting, options->for_ns, options->idle_ns,
			       options->note, &claim.expires_wall_ns);
	if (r == -ESTALE)
		return error_set(
			error, r,
			"reservation %s has ended, or its GPUs have gone to somebody else; "
			"see gpudibs status, and reserve anew",
			claim.id);
	if (r < 0)
		return state_fail(&roll->state, error, r);

	char term[256];
	struct text text = TEXT(term);

	claim.idle_ns = options->idle_ns ?: claim.idle_ns;
	describe_term(&claim, options->for_ns, &text);
	if (claim.expires_wall_ns < posting->claim.expires_wall_ns)
		text_add(&text, ", which is sooner than before: --for counts from now");
	say(TONE_PLAIN, "reservation %s now lasts %s", claim.id, term);

	scoped_json json_t *json = claim_to_json(&claim);

	return options->json ? print_json(json, error) : 0;
}

/* A reservation is inside no lease, so from within a job it might wait for that very job. */
static int check_surroundings(const struct roll *roll, struct error *error)
{
	const struct posting *outer =
		lease_find_outer(&roll->board, getenv(LEASE_VARIABLE), getpid());

	if (outer && !claim_is_reservation(&outer->claim))
		return error_set(error, -EINVAL,
				 "this runs inside the job of lease %s, which a reservation would "
				 "outlast; use gpudibs run here, or reserve from outside the job",
				 outer->claim.id);
	if (outer)
		say(TONE_PLAIN,
		    "this shell's reservation, %s, stays, and this is a second; to prolong that "
		    "one "
		    "instead, use --extend",
		    outer->claim.id);
	return 0;
}

static int print_grant(const struct run *run, const struct options *options, struct error *error)
{
	const struct gpu_list *gpus = &run->record->gpus;
	const struct lease *lease = run->lease;
	scoped(variables_clear) struct variables variables = { 0 };
	scoped_json json_t *json = claim_to_json(&lease->claim);
	json_t *list = json_array();

	mask_compose(&lease->machine, gpus, options->mask_form, &variables);
	exports_sign(&variables, MASK_VARIABLE);
	lease_compose(lease, gpus, &variables);
	variables_set(&variables, RESERVATION_VARIABLE, lease->claim.id);
	for (unsigned int i = 0; i < gpus->count; i++)
		json_push(&list,
			  gpu_describe(&lease->machine.gpus[gpus->gpus[i]].is, gpus->gpus[i]));
	json_extend(&json, { "gpus", list }, { "environment", exports_to_json(&variables) });

	if (variables.incomplete)
		return error_set(error, -ENOMEM, "out of memory");
	if (options->json)
		return print_json(json, error);
	exports_print(&variables);
	return 0;
}

static void say_grant(const struct claim *claim, const struct options *options)
{
	char line[1024];
	struct text text = TEXT(line);

	gpu_set_describe(claim->gpus, &text);
	text_add(&text, " ");
	describe_term(claim, options->for_ns, &text);
	say(TONE_PLAIN, "reserved GPU %s; to end it sooner: gpudibs release %s", line, claim->id);
	if (!options->json && isatty(STDOUT_FILENO))
		say(TONE_PLAIN, "to use it, paste the lines above; eval \"$(gpudibs reserve ...)\" "
				"does that for you");
}

/* @options are those to wait with, and @rules the user's own, which the reservation keeps. */
static int wait_and_reserve(const struct options *options, const char *rules, struct error *error)
{
	scoped(setup_tear_down) struct run run;

	if (setup_run(&run, options, true, process_ref_of(getpid()), error) < 0 ||
	    setup_attempt(&run, 1, error) < 0)
		return fail(EXIT_FAILURE, error);
	run.lease->claim.reserves = true;

	int status = wait_for_gpus(&run, options);

	if (status != 0 || !run.record->gpus.count)
		return status < 0 || status == EXIT_NOT_GRANTED ? status : EXIT_FAILURE;
	text_set(run.lease->claim.tolerates, rules);
	if (reservation_make(run.lease, options->for_ns, options->idle_ns, error) < 0 ||
	    print_grant(&run, options, error) < 0)
		return fail(EXIT_FAILURE, error);
	/* GPUs that the caller has not heard of are given back. */
	if (fflush(stdout) != 0)
		return EXIT_FAILURE;
	lease_disown(run.lease);
	say_grant(&run.lease->claim, options);
	return 0;
}

static int reserve(const struct options *given, struct error *error)
{
	scoped(tolerance_clear) struct tolerance adopting = { 0 };
	struct options options = *given;

	options.request.ignore_mask |= exports_are_intact(MASK_VARIABLE);
	/* To name GPUs is to adopt what we have running there. */
	if (options.request.ids) {
		text_format(options.tolerates, "user:%u%s%s", geteuid(),
			    *given->tolerates ? "\n" : "", given->tolerates);
		if (tolerance_add_lines(&adopting, options.tolerates, error) < 0)
			return fail(EXIT_FAILURE, error);
		options.policy.tolerance = adopting;
	}
	return wait_and_reserve(&options, given->tolerates, error);
}

static int reserve_main(const struct options *options)
{
	struct error error;

	if (check_usage(options, &error) < 0)
		return fail(EXIT_USAGE, &error);

	scoped(roll_close) struct roll roll;
	int r = roll_open(&roll, &error);

	if (r == 0 && options->extend)
		r = extend(&roll, options, &error);
	else if (r == 0)
		r = check_limit(options->for_ns, 0, &error) ?: check_surroundings(&roll, &error);
	if (r < 0)
		return fail(EXIT_FAILURE, &error);
	return options->extend ? 0 : reserve(options, &error);
}

const struct command reserve_command = {
	.name = "reserve",
	.summary = "hold GPUs for interactive work",
	.usage = "--for DURATION [--extend [ID]] [OPTION]...",
	.description =
		"Wait for GPUs as run does, hold them for a time with no process, and print the\n"
		"variables for a shell to evaluate. Whatever you run there is the reservation's "
		"job,\n"
		"and --gpu-ids adopts what you have running already. Its end kills nothing.\n\n"
		"--extend counts from now, and takes this shell's reservation, or your only one,\n"
		"unless an ID follows. The exit status is 75 if the GPUs were not granted in "
		"time.\n",
	.examples =
		"  eval \"$(gpudibs reserve --for 2h)\"\n"
		"  eval \"$(gpudibs reserve --for 8h --idle 30m --gpu-ids 3 --note debugging)\"\n"
		"  gpudibs reserve --extend --for 1h\n",
	.bit = FOR_RESERVE,
	.usage_status = EXIT_USAGE,
	.main = reserve_main,
};
