#include "job/overdraft.h"

struct event overdraft_event(const struct scene *scene, enum event_kind kind,
			     const struct claim *lease, const struct spending *spending)
{
	const struct usage *largest = spending->largest;
	struct event event = {
		.kind = kind,
		.at_ns = scene->snapshot->taken_ns,
		.until_ns = scene->snapshot->taken_ns,
		.gpu = largest->gpu,
		.pid = largest->pid,
		.is = census_find(scene->census, largest->pid)->is,
		.memory_bytes = reading_of(spending->used_bytes),
		.limit_bytes = spending->budget_bytes,
		.reason = "over_share",
	};
	struct text text = TEXT(event.message);

	text_set(event.gpu_id, scene->snapshot->gpus[event.gpu].is.id);
	text_add(&text, "%s on GPU %u: ", event_kind_name(kind), event.gpu);
	if (kind == EVENT_STRAY)
		text_add(&text, "this job");
	else
		text_add(&text, "the job of lease %s", lease->id);
	text_add(&text, " uses %s, which is %s over its share of %s; its largest process is ",
		 format_size(spending->used_bytes).text,
		 format_size(spending->used_bytes - spending->budget_bytes).text,
		 format_size(spending->budget_bytes).text);
	describe_process(&text, event.pid, &event.is, largest->memory_bytes, NULL);
	if (kind == EVENT_STRAY)
		text_add(&text, ". Raise --share, which has to cover each process's context too");
	return event;
}
