/* What one waiter may take, given the order of the line and everyone's claims. No system calls. */
#pragma once

#include "lock/board.h"
#include "lock/request.h"

struct standing {
	unsigned int place;	 /* From 1, among those who want the same GPUs. */
	struct gpu_set held;	 /* By leases. */
	struct gpu_set promised; /* To earlier waiters. */
	struct gpu_set busy;	 /* In unleased use, as an earlier waiter sees and will tell. */
	struct gpu_set lent;	 /* Idling for earlier waiters, and ours if we want. */
	bool may_borrow;	 /* We are short, and something is lent or may come to be. */
	bool blind_ahead;	 /* An earlier waiter does not know yet what it wants. */
	bool moving;		 /* An earlier waiter is about to be served, and we might follow. */
};

/* Whether @posting is a waiter that has to be served before @own. */
bool line_is_ahead(const struct posting *posting, const struct claim *own);

struct standing line_stand(const struct board *board, const struct claim *own,
			   struct gpu_set eligible);

/* The GPUs that no earlier waiter is looking after, so that we have to look ourselves. */
static inline struct gpu_set line_own_business(const struct standing *standing,
					       struct gpu_set eligible)
{
	return gpu_set_minus(eligible, gpu_set_or(standing->promised, standing->busy));
}

/* Whose news to wait for on behalf of @gpu: the nearest earlier waiter's, or else its holder's. */
const struct posting *line_blocker(const struct board *board, const struct claim *own,
				   unsigned int gpu);

/* The nearest earlier short waiter that would borrow whatever @own could, or NULL. */
const struct posting *line_forerunner(const struct board *board, const struct claim *own);

/* What to publish as wanted: nothing while the request cannot be met, so that others may pass. */
struct gpu_set line_wants(const struct demand *demand, struct gpu_set unusable);

/* The @available GPUs, less as many of the @shared ones as the demand can do without. */
struct gpu_set line_spare(const struct demand *demand, struct gpu_set available,
			  struct gpu_set shared);

/* Which of the @available GPUs to take, in the order of export. Empty if there are too few. */
struct gpu_list line_choose(const struct demand *demand, struct gpu_set available);
