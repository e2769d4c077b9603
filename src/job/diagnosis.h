/* Why a process died, how sure we are, and what to do about it. It makes no system call. */
#pragma once

#include "job/event.h"
#include "proc/oom.h"
#include "proc/roster.h"
#include "shm/gauge.h"

struct evidence {
	const struct death *death;
	const struct oom_evidence *oom;
	const struct shm_gauge *shm;
	bool private_shm;
	bool for_loader; /* The remedies are for the user of a loader, and not of gpudibs run. */
};

struct diagnosis {
	enum cause cause;
	enum confidence confidence;
	char text[512]; /* "died of SIGBUS, most likely because ...", with the remedy. */
};

/* Whether it could be a death by the OOM killer, so that the evidence is worth fetching. */
bool death_may_be_oom(const struct death *death);

/* Whether it is a status by which a tool answers a question, as grep does with 1. */
bool death_is_an_answer(const struct death *death);

/* For a death by a signal, or of unknown manner. Returns false if there is nothing to it. */
bool diagnose_death(const struct evidence *evidence, struct diagnosis *ret);

/* For a non-zero exit in a job that has failed. */
void diagnose_exit(const struct evidence *evidence, struct diagnosis *ret);

/* For a loader's worker that did not exit with 0. There is always something to that. */
void diagnose_worker(const struct evidence *evidence, struct diagnosis *ret);

/* Its message is @role, the pid and name, and @text. */
struct event diagnosis_to_event(const struct death *death, const struct diagnosis *diagnosis,
				const char *role, const char *text);

/* What to do about a /dev/shm that is too small. */
const char *shm_remedy(bool private_shm);
