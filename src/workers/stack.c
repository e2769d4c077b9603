#include "workers/stack.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/mman.h>

/* Earlier handlers run on it too. Only what they touch takes memory. */
#define STACK_BYTES ((size_t)256 << 10)
#define ENOUGH_BYTES ((size_t)32 << 10)
/* A whole number of pages on every machine. */
#define GUARD_BYTES ((size_t)64 << 10)

static pthread_key_t key;
static int key_error;

static void release(void *memory)
{
	stack_t present;

	if (sigaltstack(NULL, &present) < 0 ||
	    (present.ss_sp == (char *)memory + GUARD_BYTES &&
	     sigaltstack(&(stack_t){ .ss_flags = SS_DISABLE }, NULL) < 0))
		return;
	munmap(memory, GUARD_BYTES + STACK_BYTES);
}

static void make_key(void)
{
	key_error = pthread_key_create(&key, release);
}

static char *own_memory(void)
{
	char *memory = pthread_getspecific(key);

	if (memory)
		return memory;
	memory = mmap(NULL, GUARD_BYTES + STACK_BYTES, PROT_READ | PROT_WRITE,
		      MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
	if (memory == MAP_FAILED)
		return NULL;
	if (mprotect(memory, GUARD_BYTES, PROT_NONE) == 0 && pthread_setspecific(key, memory) == 0)
		return memory;
	munmap(memory, GUARD_BYTES + STACK_BYTES);
	return NULL;
}

int stack_provide(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	stack_t present;

	if (sigaltstack(NULL, &present) == 0 && !(present.ss_flags & SS_DISABLE) &&
	    present.ss_size >= ENOUGH_BYTES)
		return 0;
	pthread_once(&once, make_key);
	if (key_error)
		return -key_error;

	char *memory = own_memory();

	if (!memory)
		return -ENOMEM;
	present = (stack_t){ .ss_sp = memory + GUARD_BYTES, .ss_size = STACK_BYTES };
	return sigaltstack(&present, NULL) < 0 ? -errno : 0;
}
