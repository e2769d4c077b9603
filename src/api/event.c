#include "api/event.h"

#include <gpudibs.h>

#include "api/failure.h"

struct gpudibs_event *event_box(const struct event *event, int64_t started_ns)
{
	scoped_json json_t *json = event_to_json(event, started_ns, false);
	scoped_free struct gpudibs_event *box = malloc(sizeof(*box));

	if (!box)
		return NULL;
	*box = (struct gpudibs_event){ *event, json_render(json, false) };
	return box->json ? take_ptr(&box) : NULL;
}

void gpudibs_event_free(struct gpudibs_event *event)
{
	if (event)
		free(event->json);
	free(event);
}

const char *gpudibs_event_get_kind(const struct gpudibs_event *event)
{
	return event ? event_kind_name(event->event.kind) : NULL;
}

const char *gpudibs_event_get_message(const struct gpudibs_event *event)
{
	return event ? event->event.message : NULL;
}

const char *gpudibs_event_get_json(const struct gpudibs_event *event)
{
	return event ? event->json : NULL;
}

pid_t gpudibs_event_get_pid(const struct gpudibs_event *event)
{
	return event ? event->event.pid ?: -ENODATA : failure_null();
}

int gpudibs_event_get_gpu(const struct gpudibs_event *event)
{
	if (!event)
		return failure_null();
	return event->event.kind <= EVENT_GPU_FAULT ? (int)event->event.gpu : -ENODATA;
}

int gpudibs_event_get_wait_status(const struct gpudibs_event *event)
{
	if (!event)
		return failure_null();
	return event->event.status_known ? event->event.status : -ENODATA;
}

const char *gpudibs_event_get_cause(const struct gpudibs_event *event)
{
	return event && event->event.kind == EVENT_WORKER_DEATH ? cause_name(event->event.cause)
								: NULL;
}

int gpudibs_event_affects_verdict(const struct gpudibs_event *event)
{
	return event ? !event->event.harmless : failure_null();
}
