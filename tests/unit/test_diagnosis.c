#include <signal.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/text.h"
#include "job/diagnosis.h"
#include "unit.h"

#define UNSEEN (-1)
#define EXITED(code) W_EXITCODE(code, 0)

static bool diagnose(int status, struct oom_evidence oom, struct fault fault, struct diagnosis *ret)
{
	struct death death = { .pid = 7,
			       .at_ns = 100 * SEC,
			       .status_known = status != UNSEEN,
			       .status = status == UNSEEN ? 0 : status,
			       .fault = fault };

	return diagnose_death(&(struct evidence){ &death, &oom, &(struct shm_gauge){ 0 } }, ret);
}

static void each_death_has_a_cause_and_a_confidence(void **state)
{
	static const struct {
		const char *words;
		int status;
		enum cause cause;
		enum confidence confidence;
		enum oom_proof proof;
		struct fault fault;
	} rows[] = {
		{ "SIGSEGV, a crash: a bad memory", SIGSEGV, CAUSE_CRASH, CONFIDENCE_CONFIRMED },
		{ "SIGABRT (core dumped), a crash", SIGABRT | WCOREFLAG, CAUSE_CRASH },
		{ "this processor lacks", SIGILL, CAUSE_CRASH },
		{ "division by zero", SIGFPE, CAUSE_CRASH },
		{ "seccomp", SIGSYS, CAUSE_CRASH },
		{ "ulimit -t", SIGXCPU, CAUSE_CRASH },
		{ "SIGSEGV at address 0x10,", SIGSEGV, CAUSE_CRASH, .fault = { SIGSEGV, 16 } },
		{ "SIGABRT, a crash", SIGABRT, CAUSE_CRASH, .fault = { SIGSEGV, 16 } },
		{ "cut short", SIGBUS, CAUSE_CRASH, CONFIDENCE_LIKELY },
		{ "unknown sender", SIGKILL, CAUSE_UNKNOWN, CONFIDENCE_POSSIBLE },
		{ "sent by the OOM", SIGKILL, CAUSE_OOM, CONFIDENCE_CONFIRMED, OOM_LOG },
		{ "sent most likely by", SIGKILL, CAUSE_OOM, CONFIDENCE_LIKELY, OOM_GROUP_COUNT },
		{ "sent possibly by", SIGKILL, CAUSE_OOM, CONFIDENCE_POSSIBLE, OOM_MACHINE_COUNT },
		{ "died of SIGKILL", UNSEEN, CAUSE_OOM, CONFIDENCE_CONFIRMED, OOM_LOG },
		{ "was ended, possibly", UNSEEN, CAUSE_OOM, CONFIDENCE_POSSIBLE, OOM_GROUP_COUNT },
	};
	struct diagnosis diagnosis;

	row_foreach(row, rows) {
		struct oom_evidence oom = { .proof = row->proof };

		check_int(row->words, diagnose(row->status, oom, row->fault, &diagnosis), true);
		check_int(row->words, diagnosis.cause, row->cause);
		check_int(row->words, diagnosis.confidence, row->confidence);
		check_contains(row->words, diagnosis.text, row->words);
	}
}

static void routine_endings_have_no_diagnosis(void **state)
{
	static const int statuses[] = {
		SIGPIPE, SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGALRM, UNSEEN
	};
	struct diagnosis diagnosis;

	row_foreach(status, statuses)
		assert_false(diagnose(*status, (struct oom_evidence){ 0 }, (struct fault){ 0 },
				      &diagnosis));
}

static void an_oom_kill_names_only_the_limit_that_is_known(void **state)
{
	static const struct {
		const char *words;
		struct oom_evidence oom;
	} rows[] = {
		{ "cgroup /a reached its memory limit (2 MiB, peak 2 MiB). Raise the limit",
		  { .proof = OOM_GROUP_COUNT,
		    .victim.by_limit = true,
		    .group = "/a",
		    .limit_bytes = { .known = true, .value = 2 * MIB },
		    .peak_bytes = { .known = true, .value = 2 * MIB } } },
		{ "a cgroup reached its memory limit. ", { OOM_LOG, .victim.by_limit = true } },
		{ "the machine ran out of memory. ", { OOM_LOG } },
		{ "the machine, or a cgroup that cannot be seen", { OOM_GROUP_COUNT } },
	};
	struct diagnosis diagnosis;

	row_foreach(row, rows) {
		assert_true(diagnose(SIGKILL, row->oom, (struct fault){ 0 }, &diagnosis));
		check_contains(row->words, diagnosis.text, row->words);
	}
}

static void some_statuses_are_answers(void **state)
{
	static const struct {
		const char *name;
		int code, life_ms;
		bool answer;
	} rows[] = {
		{ "grep", 1, 5000, true },  { "grep", 2, 1, false },  { "python", 1, 1, false },
		{ "sh", 1, 1, true },	    { "sh", 1, 5000, false }, { "python", 141, 5000, true },
		{ "readlink", 1, 1, true },
	};

	row_foreach(row, rows) {
		struct death death = { .at_ns = row->life_ms * MSEC, .status = EXITED(row->code) };

		text_set(death.name, row->name);
		check_int(row->name, death_is_an_answer(&death), row->answer);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_death_has_a_cause_and_a_confidence),
		cmocka_unit_test(routine_endings_have_no_diagnosis),
		cmocka_unit_test(an_oom_kill_names_only_the_limit_that_is_known),
		cmocka_unit_test(some_statuses_are_answers),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
