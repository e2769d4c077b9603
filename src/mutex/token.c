#include "mutex/token.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"

/* futex_waitv() came with Linux 5.16, and the headers may be older than the kernel. */
#ifndef SYS_futex_waitv
#define SYS_futex_waitv 449
#endif
#define WAITV_32_BITS 2

struct waitv_entry {
	uint64_t value, address;
	uint32_t flags, reserved;
};

_Static_assert(offsetof(pthread_mutex_t, __data.__lock) == 0 &&
		       offsetof(pthread_mutex_t, __data.__list) >= TOKEN_BYTES,
	       "the futex has to lie in the shared page, and the pointers beyond it");

static pthread_mutex_t *straddler(const struct mutex_file *file, char *pages)
{
	return (void *)(pages + file->page_bytes - TOKEN_BYTES);
}

static int hold_robustly(pthread_mutex_t *mutex)
{
	pthread_mutexattr_t attributes;

	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
	pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);

	/* By trying, so that checkers of lock order do not count it. */
	int code = pthread_mutex_init(mutex, &attributes) ?: pthread_mutex_trylock(mutex);

	pthread_mutexattr_destroy(&attributes);
	return -code;
}

/*
 * glibc gets to see only private memory: the file's page is slid under the futex once the mutex is
 * locked, and taken away before it is unlocked. Nothing in the file can then mislead it.
 */
int token_tie(const struct mutex_file *file, unsigned int slot, char *pages, uint32_t *ret_tid)
{
	pthread_mutex_t *mutex = straddler(file, pages);
	int r = hold_robustly(mutex);

	if (r < 0)
		return r;

	uint32_t tid = (uint32_t)mutex->__data.__lock;

	if (mmap(pages, file->page_bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file->fd,
		 (off_t)mutex_file_page(file, slot)) == MAP_FAILED) {
		r = -errno;
		pthread_mutex_unlock(mutex);
		return r;
	}
	(void)madvise(pages, file->page_bytes, MADV_DONTFORK);

	struct token token = token_of(file, slot);

	atomic_store(token.word, tid);
	/* Some may still be asleep on the last occupant. */
	token_ring(token);
	*ret_tid = tid;
	return 0;
}

int token_untie(const struct mutex_file *file, char *pages, uint32_t tid)
{
	pthread_mutex_t *mutex = straddler(file, pages);

	if (mmap(pages, file->page_bytes, PROT_READ | PROT_WRITE,
		 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED)
		return -errno;
	mutex->__data.__lock = (int)tid;
	return -pthread_mutex_unlock(mutex);
}

static void wake_all(struct token token)
{
	syscall(SYS_futex, token.word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

void token_ring(struct token token)
{
	atomic_fetch_and(token.word, ~(uint32_t)FUTEX_WAITERS);
	atomic_fetch_add(token.rings, 1);
	wake_all(token);
}

void token_retire(struct token token)
{
	atomic_store(token.word, 0);
	token_ring(token);
}

bool token_watch(struct token token, struct token_watch *watch)
{
	uint32_t rings = atomic_load(token.rings);

	watch->quiet = watch->token.word == token.word && watch->rings == rings;
	watch->token = token;
	watch->rings = rings;
	watch->word = atomic_fetch_or(token.word, FUTEX_WAITERS) | FUTEX_WAITERS;
	return watch->word & FUTEX_TID_MASK;
}

/* The word alone looks untouched after a ring, if another watcher has set its bit again. */
static bool sleep_on_both(const struct token_watch *watch, int64_t until_ns)
{
	const int64_t until[] = { until_ns / SEC, until_ns % SEC };
	const struct waitv_entry entries[] = {
		{ watch->word, (uintptr_t)watch->token.word, WAITV_32_BITS, 0 },
		{ watch->rings, (uintptr_t)watch->token.rings, WAITV_32_BITS, 0 },
	};

	/* A seccomp filter that does not know the call may give any error. */
	return syscall(SYS_futex_waitv, entries, 2, 0, until, CLOCK_MONOTONIC) >= 0 ||
	       errno == EAGAIN || errno == ETIMEDOUT || errno == EINTR;
}

/*
 * This misses a ring if that and a new watcher both come between our look and the kernel's. So it
 * sleeps only briefly on a token that is being rung.
 */
static void sleep_on_word(const struct token_watch *watch, int64_t until_ns)
{
	if (!watch->quiet)
		until_ns = earlier(until_ns, clock_after(MSEC));

	const struct timespec until = { .tv_sec = until_ns / SEC, .tv_nsec = until_ns % SEC };

	if (atomic_load(watch->token.rings) == watch->rings)
		syscall(SYS_futex, watch->token.word, FUTEX_WAIT_BITSET, watch->word, &until, NULL,
			FUTEX_BITSET_MATCH_ANY);
}

void token_sleep(const struct token_watch *watch, int64_t until_ns)
{
	if (!sleep_on_both(watch, until_ns))
		sleep_on_word(watch, until_ns);
	/* At a death the kernel wakes only one. */
	if (!token_lives(watch->token))
		wake_all(watch->token);
}
