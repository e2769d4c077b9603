#include "job/coroner.h"

#include <string.h>
#include <sys/wait.h>

#include "base/array.h"
#include "base/clock.h"
#include "job/say.h"
#include "proc/signals.h"

/* Deaths this close together are one accident, and the first gets the explanation. */
#define CASCADE_NS (10 * SEC)
/*
 * An exit is part of a failure if that came within this time, or within the process's own
 * lifetime: a rank that has run for an hour leaves the others hanging for minutes.
 */
#define BEFORE_SIGNAL_NS SEC
#define BEFORE_END_NS (3 * SEC)
#define BEFORE_TIMEOUT_NS (10 * SEC)
/* Start-up scripts, such as pyenv's and conda's, try many a brief command that may fail. */
#define BRIEF_NS SEC
/* More than a script runs to tidy up after a failure. */
#define SUCCESSES_MAX 5
/* A launcher that is asked to end kills its laggards: torchrun does so after 30 s. */
#define SHUTDOWN_NS (60 * SEC)

static bool is_first(const struct coroner *coroner, pid_t pid)
{
	return pid == coroner->journal->record->job.pid;
}

static const char *role_of(const struct coroner *coroner, pid_t pid)
{
	return is_first(coroner, pid) ? "the job's first process" : "worker";
}

static void describe(const struct coroner *coroner, pid_t pid, const char *name, struct text *text)
{
	text_add(text, "%s %d", role_of(coroner, pid), pid);
	if (*name)
		text_add(text, " (%s)", name);
}

static struct event event_of(const struct coroner *coroner, const struct death *death,
			     const struct diagnosis *diagnosis, const char *text)
{
	return diagnosis_to_event(death, diagnosis, role_of(coroner, death->pid), text);
}

static void note_fatal(struct coroner *coroner, struct event *event)
{
	if (event && (!coroner->first_fatal || event->at_ns < coroner->first_fatal->at_ns))
		coroner->first_fatal = event;
}

void coroner_resume(struct coroner *coroner)
{
	struct record *record = coroner->journal->record;

	for (size_t i = 0; i < record->event_count; i++)
		if (record->events[i].kind == EVENT_WORKER_DEATH)
			note_fatal(coroner, &record->events[i]);
	coroner->inherited_count = record->event_count;
}

/* A zombie may outlast the keeper that told of it. */
static bool was_told(const struct coroner *coroner, const struct death *death)
{
	const struct event *events = coroner->journal->record->events;

	for (size_t i = 0; i < coroner->inherited_count; i++)
		if (events[i].kind == EVENT_WORKER_DEATH && events[i].pid == death->pid &&
		    events[i].at_ns >= death->born_ns)
			return true;
	return false;
}

static void tell_of_signal(struct coroner *coroner, const struct death *death,
			   const struct diagnosis *diagnosis)
{
	const struct event *leader = &coroner->leader;
	struct record *record = coroner->journal->record;
	char brief[96];
	bool leads = !leader->pid || death->at_ns < leader->at_ns ||
		     death->at_ns - coroner->last_fatal_ns >= CASCADE_NS;
	bool follows = !leads && death->status_known &&
		       (diagnosis->cause == leader->cause || diagnosis->cause == CAUSE_UNKNOWN);

	if (follows)
		text_format(brief, "died too, of %s%s, %s after pid %d",
			    signal_name(WTERMSIG(death->status)).text,
			    diagnosis->cause == CAUSE_UNKNOWN ? " from an unknown sender" : "",
			    format_duration(death->at_ns - leader->at_ns).text, leader->pid);

	struct event event = event_of(coroner, death, diagnosis, follows ? brief : diagnosis->text);

	note_fatal(coroner, journal_add(coroner->journal, &event));
	if (leads)
		coroner->leader = event;
	coroner->last_fatal_ns = later(coroner->last_fatal_ns, death->at_ns);
	coroner->blamed_shm |= diagnosis->cause == CAUSE_SHM_FULL;
	record->worker_died |= event.status_known && !is_first(coroner, death->pid);
}

static int64_t life_ns(const struct death *death)
{
	return death->at_ns - death->born_ns;
}

static bool led_to(const struct death *exit, int64_t failure_ns, int64_t least_ns)
{
	return failure_ns - exit->at_ns <= later(least_ns, life_ns(exit));
}

/* As opposed to a peer of the process called @name, such as a rank that fails as it starts. */
static bool is_passing_command(const struct death *exit, const char *name)
{
	return life_ns(exit) < BRIEF_NS && strcmp(exit->name, name) != 0;
}

/* Forgets the commands whose failure the job has got over by the time of @death. */
static void move_on(struct coroner *coroner, const struct death *death)
{
	for (size_t i = coroner->exit_count; i--;) {
		struct held_exit *exit = &coroner->exits[i];

		if (death->born_ns > exit->death.at_ns &&
		    is_passing_command(&exit->death, death->name) &&
		    ++exit->successes == SUCCESSES_MAX)
			array_remove(coroner->exits, &coroner->exit_count, i);
	}
}

/* The earliest may be the root, and among the rest the briefest is the least likely to matter. */
static void make_room(struct coroner *coroner, int64_t now_ns)
{
	const struct held_exit *exits = coroner->exits;
	size_t drop = CORONER_EXITS_MAX / 2;

	for (size_t i = 0; i < CORONER_EXITS_MAX; i++) {
		if (!led_to(&exits[i].death, now_ns, BEFORE_TIMEOUT_NS)) {
			array_remove(coroner->exits, &coroner->exit_count, i);
			return;
		}
		if (i > drop && life_ns(&exits[i].death) < life_ns(&exits[drop].death))
			drop = i;
	}
	if (now_ns - coroner->dropped_ns > BEFORE_TIMEOUT_NS)
		coroner->exits_dropped = 0;
	coroner->exits_dropped++;
	coroner->dropped_ns = now_ns;
	array_remove(coroner->exits, &coroner->exit_count, drop);
}

static void hold_exit(struct coroner *coroner, const struct death *death)
{
	if (is_first(coroner, death->pid) || death_is_an_answer(death))
		return;
	if (coroner->exit_count == CORONER_EXITS_MAX)
		make_room(coroner, death->at_ns);

	size_t at = coroner->exit_count++;

	for (; at && coroner->exits[at - 1].death.at_ns > death->at_ns; at--)
		coroner->exits[at] = coroner->exits[at - 1];
	coroner->exits[at] = (struct held_exit){ .death = *death };
}

static bool was_asked_for(const struct coroner *coroner, int64_t at_ns)
{
	int64_t interrupted_ns = coroner->journal->record->interrupted_ns;

	return interrupted_ns && at_ns - interrupted_ns < SHUTDOWN_NS;
}

void coroner_hear(struct coroner *coroner, const struct death *death)
{
	struct oom_evidence oom = { 0 };
	struct diagnosis diagnosis;

	if (is_first(coroner, death->pid))
		coroner->first = *death;
	if (death->status_known && WIFEXITED(death->status)) {
		if (death->status)
			hold_exit(coroner, death);
		else
			move_on(coroner, death);
		return;
	}
	if (was_told(coroner, death))
		return;
	if (death_may_be_oom(death))
		oom_inquire(coroner->oom, death->pid, death->born_ns, death->status_known, &oom);
	if (death->status_known && WTERMSIG(death->status) == SIGKILL && !oom.proof &&
	    !is_first(coroner, death->pid) && was_asked_for(coroner, death->at_ns))
		return;
	if (diagnose_death(
		    &(struct evidence){ death, &oom, coroner->shm, coroner->private_shm, false },
		    &diagnosis))
		tell_of_signal(coroner, death, &diagnosis);
	else if (!death->status_known)
		coroner->journal->record->exits_unknown++;
}

/* Only the root gets a line, and only the root is put down to a full /dev/shm. */
static struct event *tell_of_exit(struct coroner *coroner, const struct death *death, bool root)
{
	const struct shm_gauge *shm =
		root && !coroner->blamed_shm ? coroner->shm : &(struct shm_gauge){ 0 };
	struct diagnosis diagnosis;

	diagnose_exit(&(struct evidence){ death, NULL, shm, coroner->private_shm, false },
		      &diagnosis);
	/* The job's own status speaks for itself. */
	if (is_first(coroner, death->pid) && diagnosis.cause == CAUSE_EXIT)
		return NULL;

	struct event event = event_of(coroner, death, &diagnosis, diagnosis.text);

	event.silent = diagnosis.cause == CAUSE_EXIT;
	return journal_add(coroner->journal, &event);
}

static bool is_ahead_of_signals(const struct coroner *coroner, const struct death *exit)
{
	return !coroner->first_fatal || exit->at_ns < coroner->first_fatal->at_ns;
}

static bool is_part_of_failure(const struct coroner *coroner, const struct death *exit,
			       int64_t end_ns)
{
	const struct event *fatal = coroner->first_fatal;
	bool timed_out = coroner->journal->record->stop == STOP_TIMEOUT;

	if (fatal && is_ahead_of_signals(coroner, exit))
		return !is_passing_command(exit, fatal->is.name) &&
		       led_to(exit, fatal->at_ns, BEFORE_SIGNAL_NS);
	return led_to(exit, end_ns, timed_out ? BEFORE_TIMEOUT_NS : BEFORE_END_NS);
}

/* Returns the root of the failure, if any process can be named as that. */
static struct event *tell_of_exits(struct coroner *coroner, int64_t end_ns)
{
	struct event *root = coroner->first_fatal;
	bool earliest = true;

	for (size_t i = 0; i < coroner->exit_count; i++) {
		const struct death *exit = &coroner->exits[i].death;

		if (!is_part_of_failure(coroner, exit, end_ns))
			continue;

		bool is_root = earliest && is_ahead_of_signals(coroner, exit);
		struct event *event = tell_of_exit(coroner, exit, is_root);

		if (event && is_root)
			root = event;
		earliest = false;
	}
	if (!root && coroner->first.status_known && WIFEXITED(coroner->first.status) &&
	    coroner->first.status)
		root = tell_of_exit(coroner, &coroner->first, true);
	return root;
}

static void name_root(const struct coroner *coroner, const struct event *root)
{
	const struct record *record = coroner->journal->record;
	size_t others = record->kind_counts[EVENT_WORKER_DEATH] +
			record->omitted_counts[EVENT_WORKER_DEATH] - 1;
	char line[256];
	struct text text = TEXT(line);

	/* Then it is the line just above. */
	if (!others && !root->silent && (is_first(coroner, root->pid) || WIFEXITED(root->status)))
		return;
	describe(coroner, root->pid, root->is.name, &text);
	if (!root->status_known)
		text_add(&text, ", which ended");
	else if (WIFEXITED(root->status))
		text_add(&text, ", which exited with status %d", WEXITSTATUS(root->status));
	else
		text_add(&text, ", which died of %s", signal_name(WTERMSIG(root->status)).text);
	text_add(&text, " %s into the run",
		 format_duration(later(0, root->at_ns - record->started_ns)).text);
	if (others)
		text_add(&text, ", ahead of %zu other%s", others, plural(others));
	say(TONE_ALARM, "the likely root of the failure is %s", line);
}

/*
 * A queue's thread that finds no room for a batch drops it, and nobody dies. If segments were made
 * long afterwards, the job got over it.
 */
static void explain_hang(const struct coroner *coroner)
{
	const struct shm_gauge *shm = coroner->shm;
	int64_t started_ns = coroner->journal->record->started_ns;
	char room[384];
	struct text text = TEXT(room);

	if (!shm->refusal_ns || shm->touched_ns - shm->refusal_ns > CASCADE_NS)
		return;
	shm_gauge_describe(shm, &text);
	say(TONE_ALARM,
	    "the job may have hung because " SHM_PATH " was too small %s into the run (%s): a "
	    "loader waits for ever for a batch that found no room. %s",
	    format_duration(later(0, shm->refusal_ns - started_ns)).text, room,
	    shm_remedy(coroner->private_shm));
}

static bool has_failure_to_explain(const struct coroner *coroner, int64_t ordered_ns)
{
	const struct record *record = coroner->journal->record;
	int status = record->wait_status;

	if (record->stop != STOP_NONE)
		return record->stop == STOP_TIMEOUT || record->worker_died;
	/* What fails once somebody has asked for an end, or has stopped reading, is no news. */
	return status && ordered_ns == NEVER && !was_asked_for(coroner, record->ended_ns) &&
	       !(WIFSIGNALED(status) && WTERMSIG(status) == SIGPIPE);
}

void coroner_conclude(struct coroner *coroner, int64_t ordered_ns)
{
	struct record *record = coroner->journal->record;
	int64_t end_ns = earlier(ordered_ns, record->ended_ns);
	bool to_explain = has_failure_to_explain(coroner, ordered_ns);
	struct event *root = to_explain ? tell_of_exits(coroner, end_ns) : coroner->first_fatal;

	if (to_explain && end_ns - coroner->dropped_ns < BEFORE_END_NS)
		record->omitted_counts[EVENT_WORKER_DEATH] += coroner->exits_dropped;
	if (root)
		root->root = true;
	if (root && to_explain)
		name_root(coroner, root);
	if (!root && record->stop == STOP_TIMEOUT)
		explain_hang(coroner);
}
