/*
 * A slot's token: the word that says its thread lives, and on which others sleep until that thread
 * has news for them or dies.
 *
 * It is the futex of a robust pthread mutex that the thread holds for as long as it has the slot,
 * so the kernel marks it, and wakes a sleeper, when the thread dies or calls exec. Nobody contends
 * for that mutex, so it does not matter that thread ids repeat across PID namespaces.
 */
#pragma once

#include <linux/futex.h>

#include "mutex/file.h"

/* The first bytes of a pthread_mutex_t, which hold no pointer, at the end of the slot's page. */
#define TOKEN_BYTES 8

struct token {
	_Atomic uint32_t *word, *rings;
};

/* What a sleeper has last seen of a token. It starts zeroed, and serves for a whole wait. */
struct token_watch {
	struct token token;
	uint32_t word, rings;
	bool quiet; /* The look before saw the same. */
};

static inline struct token token_of(const struct mutex_file *file, unsigned int slot)
{
	char *page_end = (char *)file->shared + mutex_file_page(file, slot + 1);

	return (struct token){ (void *)(page_end - TOKEN_BYTES), &file->shared->slots[slot].rings };
}

static inline bool token_lives(struct token token)
{
	return atomic_load(token.word) & FUTEX_TID_MASK;
}

/*
 * Ties the token of @slot to the calling thread. @pages are two private ones: this takes the first,
 * and a pthread_mutex_t's worth of the second. @ret_tid is for token_untie().
 */
int token_tie(const struct mutex_file *file, unsigned int slot, char *pages, uint32_t *ret_tid);

/* Leaves the token as it is, whatever becomes of the thread. On failure @pages must stay mapped. */
int token_untie(const struct mutex_file *file, char *pages, uint32_t tid);

/* Says that the slot's thread has gone. */
void token_retire(struct token token);

void token_ring(struct token token);

/*
 * For the token's thread, after it has changed what others wait for. They watch and then look, and
 * we change and then look for a watcher: with all four in one order, one side sees the other.
 */
static inline void token_notify(struct token token)
{
	if (atomic_load(token.word) & FUTEX_WAITERS)
		token_ring(token);
}

/* Returns whether the token lives. The caller then checks its reason to sleep once more. */
bool token_watch(struct token token, struct token_watch *watch);

/* Until a ring or a death since token_watch(), or @until_ns. It may return sooner. */
void token_sleep(const struct token_watch *watch, int64_t until_ns);
