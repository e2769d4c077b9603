/* Trials of workers and owned segments. Each has a process and a /dev/shm of 16 MiB to itself. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <gpudibs.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "../expect.h"
#include "base/clock.h"
#include "base/quantity.h"
#include "base/scoped.h"
#include "base/text.h"

#define PATIENCE_NS (60 * SEC)
#define SHM_BYTES (16 * MIB)
#define EXITED(code) W_EXITCODE(code, 0)

/* Shared with every child. */
struct stage {
	atomic_int ready, go, calls, pid;
	int value;
	char name[256];
};

extern struct stage *stage;

struct trial {
	const char *name;
	void (*run)(void);
};

#define TRIAL(function)             \
	{                           \
#function, function \
	}

/* Each ends with a zeroed entry. */
extern const struct trial watching_trials[], death_trials[], handler_trials[];
extern const struct trial segment_trials[], owner_trials[], limit_trials[], cgroup_trials[];

#define expect_words(text, words) expect_words_at(__FILE__, __LINE__, text, words)
void expect_words_at(const char *file, int line, const char *text, const char *words);

#define await(condition)                                                             \
	for (int64_t until_ns = clock_after(PATIENCE_NS); !(condition); usleep(200)) \
	expect_at(__FILE__, __LINE__, #condition " in time", clock_now_ns() < until_ns, true)

_Noreturn void skip(const char *reason);

/* The child exits with 0 if @work returns. */
pid_t start(void (*work)(void));

/* The same, but it returns once the child has called linger(). */
pid_t start_ready(void (*work)(void));
_Noreturn void linger(void);

/* As start_ready(), but the child runs @work as the first process of a new PID namespace. */
pid_t start_container(void (*work)(void));
void kill_container(pid_t pid);

/* Each gives the wait status. Only the first reaps. */
int reap(pid_t pid);
int await_zombie(pid_t pid);
void kill_and_reap(pid_t pid);

pthread_t start_thread(void *(*work)(void *), void *data);
void finish_thread(pthread_t thread);

/* A worker that exits with the value of the SIGUSR1 that end_with() sends it. */
pid_t start_worker(void);
void end_with(pid_t pid, int code);

void segfault(void);

/* Maps a new file of @size bytes in /dev/shm, and reserves nothing. */
char *map_sparse(const char *name, size_t size);

bool exists(const char *name);
int count_entries(const char *directory);
#define count_segments() count_entries("/dev/shm")

/* Each ends the trial on failure. The first puts the name on the stage. */
struct gpudibs_shm *create_segment(size_t size);
struct gpudibs_shm *open_segment(unsigned int flags);

struct gpudibs_workers *watch(const pid_t *pids, size_t count);
bool has_news(struct gpudibs_workers *workers);
struct gpudibs_event *await_death(struct gpudibs_workers *workers);

/* Waits for the next death, and checks it. */
void expect_death(struct gpudibs_workers *workers, pid_t pid, int status, const char *cause,
		  const char *words);
void expect_no_death(struct gpudibs_workers *workers);
