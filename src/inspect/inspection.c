#include "inspect/inspection.h"

#include "base/clock.h"
#include "base/scoped.h"
#include "inspect/look.h"
#include "inspect/pipes.h"
#include "inspect/survey.h"

/* The CPU time of a running process is brought up to date only at each tick. */
#define SHORTEST_INTERVAL_NS (20 * MSEC)

static int compare_pids(const void *a, const void *b)
{
	return ((const struct subject *)a)->vitals.process.ref.pid -
	       ((const struct subject *)b)->vitals.process.ref.pid;
}

static void note_change(struct subject *subject, const struct vitals *before)
{
	const struct vitals *now = &subject->vitals;
	int64_t passed_ns = now->at_ns - before->at_ns;

	subject->steady = now->clues.state == before->clues.state;
	if (now->cpu_ns.known && before->cpu_ns.known && passed_ns >= SHORTEST_INTERVAL_NS)
		subject->cpu_permille =
			reading_of(minus_or_zero(now->cpu_ns.value, before->cpu_ns.value) * 1000 /
				   (uint64_t)passed_ns);
}

static void note_changes(struct subjects *now, struct subjects *before)
{
	if (!before->count)
		return;
	qsort(before->items, before->count, sizeof(*before->items), compare_pids);

	for (struct subject *subject = now->items; subject < now->items + now->count; subject++) {
		const struct subject *old =
			bsearch(subject, before->items, before->count, sizeof(*old), compare_pids);

		if (old && process_same(old->vitals.process.ref, subject->vitals.process.ref))
			note_change(subject, &old->vitals);
	}
}

static int look_twice(struct inspection *inspection)
{
	scoped(subjects_clear) struct subjects before = { 0 };
	int64_t again_ns = clock_after(inspection->interval_ns);
	int r = look_at(&inspection->roots, &before);

	if (r < 0)
		return r;
	while (clock_now_ns() < again_ns)
		clock_poll(NULL, 0, again_ns);
	r = look_at(&inspection->roots, &inspection->subjects);
	if (r < 0)
		return r;
	if (!inspection->subjects.count)
		return -ESRCH;
	note_changes(&inspection->subjects, &before);
	return 0;
}

static void inspect(void *data)
{
	struct inspection *inspection = data;

	inspection->error = look_twice(inspection);
	if (inspection->error)
		return;
	survey_memory(&inspection->subjects, &inspection->memory);
	pipes_find_peers(&inspection->subjects);
	survey_shm(&inspection->subjects, inspection->deadline_ns, &inspection->shm);
}

static void discard(void *data)
{
	struct inspection *inspection = data;

	process_list_clear(&inspection->roots);
	subjects_clear(&inspection->subjects);
	free(inspection);
}

struct errand *inspection_start(const struct process_list *roots, int64_t interval_ns,
				int64_t deadline_ns)
{
	struct inspection *inspection = malloc(sizeof(*inspection));

	if (!inspection)
		return NULL;
	*inspection = (struct inspection){ .interval_ns = interval_ns, .deadline_ns = deadline_ns };
	for (size_t i = 0; i < roots->count; i++)
		(void)process_list_add(&inspection->roots, roots->refs[i]);
	return errand_start(inspect, discard, inspection);
}

void inspection_free(struct inspection **inspection)
{
	if (*inspection)
		discard(take_ptr(inspection));
}
