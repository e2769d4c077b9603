/* Linked in with --wrap, it holds a program up around its system calls, as a busy machine might. */
#include <errno.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <time.h>

#define MSEC INT64_C(1000000)
/* Pauses take up to so long at a stretch, and a third of the time, so that long loops still end. */
#define CREDIT_MOST_NS (120 * MSEC)

static int64_t now_ns(void)
{
	struct timespec now = { 0 };

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 * MSEC + now.tv_nsec;
}

/* From the clock, since a seed would be the same on both sides of a fork. */
static uint64_t draw(int64_t time_ns)
{
	uint64_t bits = (uint64_t)time_ns * 0x9e3779b97f4a7c15;

	bits = (bits ^ bits >> 29) * 0xbf58476d1ce4e5b9;
	return bits ^ bits >> 32;
}

static void hold_up(unsigned int one_in)
{
	static _Atomic int64_t repaid_ns;
	int64_t began_ns = now_ns();
	uint64_t bits = draw(began_ns);
	int64_t pause_ns = (int64_t)(bits >> 20) % (bits >> 60 < 3 ? 60 * MSEC : 12 * MSEC);

	if (bits % one_in || repaid_ns - began_ns > 3 * CREDIT_MOST_NS)
		return;
	repaid_ns = (repaid_ns > began_ns ? repaid_ns : began_ns) + 3 * pause_ns;
	/* Not asleep: the product and the tests both take that for having nothing to do. */
	while (now_ns() < began_ns + pause_ns)
		sched_yield();
}

/* The simulator only wakes late, since it writes whole trees while a test waits. */
static bool is_spared(bool waking)
{
	return strstr(program_invocation_short_name, "mutex") ||
	       (!waking && strcmp(program_invocation_short_name, "gpudibs-sim") == 0);
}

/* All of these take and return integers and pointers, which travel in the same registers. */
#define WRAP(name, one_in, waking)                                                                \
	long real_##name(long, long, long, long, long, long, long) __asm__("__real_" #name);      \
	__attribute__((visibility("hidden"))) long wrap_##name(                                   \
		long a, long b, long c, long d, long e, long f, long g) __asm__("__wrap_" #name); \
	long wrap_##name(long a, long b, long c, long d, long e, long f, long g)                  \
	{                                                                                         \
		if (!is_spared(waking))                                                           \
			hold_up(one_in);                                                          \
		long result = real_##name(a, b, c, d, e, f, g);                                   \
		if ((waking) && !is_spared(waking))                                               \
			hold_up(one_in);                                                          \
		return result;                                                                    \
	}

WRAP(ppoll, 12, true)
WRAP(fork, 6, true)
WRAP(execvp, 6, false)
WRAP(waitid, 15, false)
WRAP(waitpid, 15, false)
WRAP(kill, 8, false)
WRAP(syscall, 15, false)
WRAP(open64, 30, false)
WRAP(openat64, 60, false)
WRAP(fopen64, 60, false)
WRAP(close, 200, false)
WRAP(flock, 10, false)
WRAP(fcntl64, 30, false)
WRAP(renameat, 6, false)
WRAP(renameat2, 6, false)
WRAP(unlinkat, 8, false)
WRAP(read, 60, false)
WRAP(write, 20, false)
WRAP(send, 10, false)
