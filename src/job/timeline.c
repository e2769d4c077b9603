#include "job/timeline.h"

#include "base/clock.h"

/* No shorter than the guard's steady poll, or some would stay empty. */
#define FIRST_STEP_NS (250 * MSEC)

int64_t timeline_step_ns(const struct timeline *timeline)
{
	return FIRST_STEP_NS << timeline->doublings;
}

static void join_pairs(struct step steps[TIMELINE_STEPS])
{
	for (size_t i = 0; i < TIMELINE_STEPS; i++) {
		struct step from = steps[i], *to = &steps[i / 2];

		steps[i] = (struct step){ 0 };
		to->percent_sum += from.percent_sum;
		to->percent_count += from.percent_count;
		reading_raise(&to->peak_bytes, from.peak_bytes);
	}
}

static void double_steps(struct timeline *timeline)
{
	gpu_set_foreach(gpu, timeline->gpus)
		join_pairs(timeline->steps[gpu]);
	for (size_t i = 0; i < TIMELINE_STEPS; i++) {
		unsigned int marks = timeline->marks[i];

		timeline->marks[i] = 0;
		timeline->marks[i / 2] |= marks;
	}
	timeline->doublings++;
	timeline->count = (timeline->count + 1) / 2;
}

static unsigned int reach(struct timeline *timeline, int64_t at_ns)
{
	while (at_ns / timeline_step_ns(timeline) >= TIMELINE_STEPS)
		double_steps(timeline);

	unsigned int step = (unsigned int)(later(0, at_ns) / timeline_step_ns(timeline));

	if (step >= timeline->count)
		timeline->count = step + 1;
	return step;
}

void timeline_add(struct timeline *timeline, int64_t at_ns, unsigned int index,
		  const struct gpu *gpu)
{
	struct step *step = &timeline->steps[index][reach(timeline, at_ns)];

	gpu_set_add(&timeline->gpus, index);
	step->percent_sum += gpu->utilization_percent.value;
	step->percent_count += gpu->utilization_percent.known;
	reading_raise(&step->peak_bytes, gpu->used_bytes);
}

void timeline_mark(struct timeline *timeline, int64_t at_ns, unsigned int kind)
{
	timeline->marks[reach(timeline, at_ns)] |= 1U << kind;
}
