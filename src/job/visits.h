/* The guard's memory: sightings that belong together make one visit, and that one event. */
#pragma once

#include "job/guard.h"
#include "lock/share.h"

void visits_sight(struct guard *guard, const struct scene *scene, enum event_kind kind,
		  const struct usage *usage);
void visits_sight_overdraft(struct guard *guard, const struct scene *scene,
			    const struct claim *lease, const struct spending *spending);

/* Ends the visits to @gpu that the sample of @now_ns has not prolonged. */
void visits_see_off(struct guard *guard, unsigned int gpu, int64_t now_ns);
