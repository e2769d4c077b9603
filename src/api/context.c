#include "api/context.h"

#include <stdatomic.h>

#include "api/call.h"

struct gpudibs_context {
	struct heirloom heirloom;
	struct sampler *_Atomic idle;
	atomic_uint generation; /* In which the heirloom was last added. */
};

int context_new_sampler(struct error *error, struct sampler **ret)
{
	int r = sampler_new(error, ret);

	if (r == 0)
		sampler_use_thread(*ret);
	return r;
}

/* Its thread has not come along. */
static void disown(struct heirloom *heirloom)
{
	((struct gpudibs_context *)heirloom)->idle = NULL;
}

int context_lend_sampler(struct gpudibs_context *context, struct error *error, struct sampler **ret)
{
	if (atomic_exchange(&context->generation, fork_generation()) != fork_generation())
		heirloom_add(&context->heirloom);
	*ret = atomic_exchange(&context->idle, NULL);
	return *ret ? 0 : context_new_sampler(error, ret);
}

void context_return_sampler(struct gpudibs_context *context, struct sampler *sampler)
{
	sampler = atomic_exchange(&context->idle, sampler);
	sampler_free(&sampler);
}

int gpudibs_context_new(struct gpudibs_context **ret)
{
	if (!ret)
		return failure_null();

	scoped_free struct gpudibs_context *context = calloc(1, sizeof(*context));
	struct sampler *sampler;
	struct error error;

	if (!context)
		return failure_memory();

	int r = context_new_sampler(&error, &sampler);

	if (r < 0)
		return failure_pass(r, &error);
	backend_pin_sysroot();
	context->heirloom.disown = disown;
	context->idle = sampler;
	context->generation = fork_generation();
	heirloom_add(&context->heirloom);
	*ret = take_ptr(&context);
	return 0;
}

void gpudibs_context_free(struct gpudibs_context *context)
{
	UNCANCELLED;

	if (!context)
		return;
	heirloom_remove(&context->heirloom);
	context_return_sampler(context, NULL);
	free(context);
}
