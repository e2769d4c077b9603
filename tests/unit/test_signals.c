#include "proc/signals.h"
#include "unit.h"

static void a_signal_is_a_name_in_any_case_or_a_number(void **state)
{
	const struct {
		const char *text;
		int signal;
	} rows[] = {
		{ "TERM", SIGTERM },
		{ "sigterm", SIGTERM },
		{ "SIGKILL", SIGKILL },
		{ "15", SIGTERM },
		{ "Usr1", SIGUSR1 },
		{ "1", SIGHUP },
		{ "RTMIN", SIGRTMIN },
		{ "RTMIN+1", SIGRTMIN + 1 },
		{ "RTMIN+0", SIGRTMIN },
		{ "RTMAX", SIGRTMAX },
		{ "sigrtmax-2", SIGRTMAX - 2 },
		{ "RTMAX-0", SIGRTMAX },
		{ "34", 34 },
	};

	row_foreach(row, rows) {
		int signal = 0;

		check_int(row->text, signal_parse(row->text, &signal), 0);
		check_int(row->text, signal, row->signal);
	}
}

static void what_is_no_signal_is_refused(void **state)
{
	static const char *const rows[] = {
		"",	 "SIG",	    "0",	  "-9",	      "999",	  "4294967311",
		"TER",	 "TERMS",   "SIGSIGTERM", "RTMIN+99", "32",	  "33",
		"SIG32", "RTMIN-1", "RTMIN+",	  "RTMAX+1",  "RTMAX-31", "RTMAX--1",
	};

	row_foreach(row, rows) {
		int signal = 7;

		check_int(*row, signal_parse(*row, &signal), -EINVAL);
		check_int(*row, signal, 7);
	}
}

static void every_signal_has_a_name_of_its_own(void **state)
{
	assert_string_equal(signal_name(SIGBUS).text, "SIGBUS");
	assert_string_equal(signal_name(32).text, "SIG32");
	for (int signal = 1; signal <= SIGRTMAX; signal++) {
		int parsed = 0;

		if (signal >= 32 && signal < SIGRTMIN)
			continue;
		assert_int_equal(signal_parse(signal_name(signal).text, &parsed), 0);
		assert_int_equal(parsed, signal);
	}
}

static void a_stop_is_undone_by_a_pending_continue_and_the_reverse(void **state)
{
	sigset_t set, before;

	sigemptyset(&set);
	sigaddset(&set, SIGCONT);
	sigaddset(&set, SIGTSTP);
	sigprocmask(SIG_BLOCK, &set, &before);

	raise(SIGTSTP);
	assert_true(signal_is_undone(SIGCONT));
	assert_false(signal_is_undone(SIGTSTP));
	raise(SIGCONT);
	assert_true(signal_is_undone(SIGTTIN));
	assert_false(signal_is_undone(SIGTERM));
	assert_true(signal_discard(SIGCONT));
	assert_false(signal_discard(SIGCONT));
	assert_false(signal_is_undone(SIGTSTP));
	sigprocmask(SIG_SETMASK, &before, NULL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_signal_is_a_name_in_any_case_or_a_number),
		cmocka_unit_test(what_is_no_signal_is_refused),
		cmocka_unit_test(every_signal_has_a_name_of_its_own),
		cmocka_unit_test(a_stop_is_undone_by_a_pending_continue_and_the_reverse),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
