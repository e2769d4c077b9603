#include "cli/top/listing.h"

#include <inttypes.h>

#include "base/array.h"
#include "base/scoped.h"

const char *order_name(enum order order)
{
	static const char *const names[] = { "GPU", "MEMORY", "USE", "CPU", "AGE", "PID", "USER" };

	return names[order];
}

bool query_descends(const struct query *query)
{
	return (query->order >= ORDER_MEMORY && query->order <= ORDER_AGE) != query->reversed;
}

struct gpu_set row_gpus(const struct row *row)
{
	if (!row->job || row->task)
		return gpu_set_of(row->gpu);
	if (!row->job->posting)
		return (struct gpu_set){ 0 };

	const struct claim *claim = &row->job->posting->claim;

	return row->job->kind == JOB_WAITER ? claim->wants : claim->gpus;
}

static bool is_found(const char *word, const struct row *row)
{
	const struct posting *posting = row->job->posting;
	const struct task *task = row->task;
	char pid[16];

	if (posting && (strcasestr(row->job->user, word) || strcasestr(posting->claim.note, word) ||
			text_after(posting->claim.id, word) ||
			(row->job->idle_ns.known && strcasecmp(word, "idle") == 0)))
		return true;
	if (!task)
		return false;
	text_format(pid, "%d", task->usage.pid);
	return text_after(pid, word) || strcasecmp(role_name(task->role), word) == 0 ||
	       strcasestr(task->tenant->is.user, word) || strcasestr(task->tenant->is.name, word) ||
	       strcasestr(task_command(task), word);
}

static bool matches_word(const char *word, const struct row *row)
{
	const char *gpu = text_after_nocase(word, "gpu:"), *user = text_after_nocase(word, "user:");
	uint64_t index;

	/* A word that is still being typed hides nothing. */
	if (!*(gpu ?: user ?: word))
		return true;
	if (gpu)
		return parse_number(gpu, GPU_MAX - 1, &index) == 0 &&
		       gpu_set_has(row_gpus(row), (unsigned int)index);
	if (user)
		return strcmp(user, row->task ? row->task->tenant->is.user : row->job->user) == 0;
	return is_found(word, row);
}

static bool matches(const struct query *query, const struct row *row)
{
	char words[FILTER_MAX], *rest = words;

	text_set(words, query->filter);
	while (rest)
		if (!matches_word(strsep(&rest, " "), row))
			return false;
	return true;
}

static struct reading figure_of(const struct task *task, enum order order)
{
	switch (order) {
	case ORDER_MEMORY:
		return task->usage.memory_bytes;
	case ORDER_USE:
		return task->usage.utilization_percent;
	case ORDER_CPU:
		return task->footprint->cpu_percent;
	case ORDER_AGE:
		/* Ages are read one after another, so equal ones would trade places. */
		return (struct reading){ task->age_ns.known, ~task->tenant->ref.start_ticks };
	case ORDER_PID:
		return reading_of((uint64_t)task->usage.pid);
	case ORDER_USER:
		return (struct reading){ .known = *task->tenant->is.user };
	default:
		return reading_of(task->usage.gpu);
	}
}

/* The unknown come last either way. */
static int compare_tasks(const void *a, const void *b, void *data)
{
	const struct task *first = ((const struct row *)a)->task;
	const struct task *second = ((const struct row *)b)->task;
	const struct query *query = data;
	struct reading x = figure_of(first, query->order), y = figure_of(second, query->order);
	int by_key = query->order == ORDER_USER
			     ? strcmp(first->tenant->is.user, second->tenant->is.user)
			     : COMPARE(x.value, y.value);

	if (x.known != y.known)
		return x.known ? -1 : 1;
	if (x.known && by_key)
		return query_descends(query) ? -by_key : by_key;
	return COMPARE(first->usage.gpu, second->usage.gpu) ?: first->usage.pid - second->usage.pid;
}

/* A job, with what places it among those of its kind. */
struct group {
	const struct job *job;
	size_t rank, task_count;
};

static int compare_groups(const void *a, const void *b)
{
	const struct group *first = a, *second = b;

	if (first->job->kind != second->job->kind)
		return COMPARE(first->job->kind, second->job->kind);
	return COMPARE(first->rank, second->rank) ?: COMPARE(first->job, second->job);
}

/* A lease goes where its first task would. By GPU it needs none to have a place. */
static void rank_groups(struct group *groups, const struct model *model, const struct query *query,
			const struct listing *tasks)
{
	for (size_t i = 0; i < model->job_count; i++)
		groups[i] = (struct group){ &model->jobs[i], SIZE_MAX, 0 };
	for (int i = 0; i < tasks->count; i++) {
		struct group *group = &groups[tasks->rows[i].job - model->jobs];

		if (!group->task_count++)
			group->rank = (size_t)i;
	}
	for (size_t i = 0; i < model->job_count && query->order == ORDER_GPU; i++) {
		if (groups[i].job->kind != JOB_LEASE)
			continue;

		size_t lowest = gpu_set_next(groups[i].job->posting->claim.gpus, 0);

		groups[i].rank = query->reversed ? GPU_MAX - lowest : lowest;
	}
	qsort(groups, model->job_count, sizeof(*groups), compare_groups);
}

static void add(struct listing *listing, struct row row)
{
	listing->rows[listing->count++] = row;
}

static void add_gpus(struct listing *listing, const struct model *model)
{
	const struct snapshot *snapshot = model->scene.snapshot;

	gpu_set_foreach(whole, model_whole_gpus(model)) {
		add(listing, (struct row){ .gpu = whole });
		for (unsigned int gpu = 0; gpu < snapshot->gpu_count; gpu++)
			if (snapshot->gpus[gpu].is.has_parent &&
			    snapshot->gpus[gpu].is.parent == whole)
				add(listing, (struct row){ .gpu = gpu });
		listing->rows[listing->count - 1].last = true;
	}
}

static void add_group(struct listing *listing, const struct group *group, const struct query *query,
		      const struct listing *tasks)
{
	struct row heading = { .job = group->job };

	if (!group->task_count && !(group->job->posting && matches(query, &heading)))
		return;
	add(listing, heading);
	for (int i = 0; i < tasks->count && group->task_count; i++)
		if (tasks->rows[i].job == group->job)
			add(listing, tasks->rows[i]);
	listing->rows[listing->count - 1].last = true;
}

int listing_build(struct listing *listing, const struct model *model, const struct query *query)
{
	size_t most = model->scene.snapshot->gpu_count + model->job_count + model->task_count;
	scoped_free struct group *groups = calloc(model->job_count, sizeof(*groups));
	scoped(listing_clear) struct listing tasks = { .rows = calloc(most, sizeof(struct row)) };

	listing_clear(listing);
	listing->rows = calloc(most, sizeof(struct row));
	if (!groups || !tasks.rows || !listing->rows)
		return -ENOMEM;

	for (const struct task *task = model->tasks; task < model->tasks + model->task_count;
	     task++) {
		struct row row = { .gpu = task->usage.gpu, .job = task->job, .task = task };

		if (matches(query, &row))
			add(&tasks, row);
	}
	qsort_r(tasks.rows, (size_t)tasks.count, sizeof(struct row), compare_tasks, (void *)query);
	rank_groups(groups, model, query, &tasks);

	add_gpus(listing, model);
	listing->starts[PANE_JOBS] = listing->starts[PANE_QUEUE] = listing->count;
	for (size_t i = 0; i < model->job_count; i++) {
		add_group(listing, &groups[i], query, &tasks);
		if (groups[i].job->kind != JOB_WAITER)
			listing->starts[PANE_QUEUE] = listing->count;
	}
	listing->starts[PANE_COUNT] = listing->count;
	return 0;
}

void listing_clear(struct listing *listing)
{
	free(listing->rows);
	*listing = (struct listing){ 0 };
}

enum pane listing_pane_of(const struct listing *listing, int index)
{
	return index < listing->starts[PANE_JOBS]    ? PANE_GPUS
	       : index < listing->starts[PANE_QUEUE] ? PANE_JOBS
						     : PANE_QUEUE;
}

struct row_key row_key_of(const struct row *row)
{
	struct row_key key;

	if (row->task)
		text_format(key.text, "task %u %d %" PRIu64, row->gpu, row->task->usage.pid,
			    row->task->tenant->ref.start_ticks);
	else if (!row->job)
		text_format(key.text, "gpu %u", row->gpu);
	else if (row->job->posting)
		text_format(key.text, "claim %s", row->job->posting->claim.id);
	else
		text_format(key.text, "kind %d", row->job->kind);
	return key;
}

int listing_find(const struct listing *listing, const struct row_key *key)
{
	for (int i = 0; i < listing->count; i++)
		if (strcmp(row_key_of(&listing->rows[i]).text, key->text) == 0)
			return i;
	return -ENOENT;
}
