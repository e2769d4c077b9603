#include "gpu/docker.h"

#include <string.h>

#include "base/scoped.h"
#include "base/text.h"
#include "gpu/backend.h"
#include "gpu/fence.h"

/* It changes what the numbers in Intel's mask mean. */
#define HIERARCHY "ZE_FLAT_DEVICE_HIERARCHY"

static void add_option(struct text *text, const char *option, const char *value)
{
	text_separate(text, " ");
	text_add(text, "%s%s", option, value);
}

static bool takes_cdi_names(const struct engine *engine)
{
	struct engine usual;

	if (!engine)
		engine_choose(NULL, &usual);
	return engine_is_podman(engine ?: &usual);
}

/* The value of --gpus is a line of CSV, so a field with commas needs quotes that reach docker. */
static void add_nvidia(struct text *text, const struct snapshot *machine,
		       const struct gpu_list *gpus, bool cdi)
{
	const char *quote = !cdi && gpus->count > 1 ? "\"" : "";

	for (unsigned int i = 0; i < gpus->count; i++) {
		const char *uuid = machine->gpus[gpus->gpus[i]].is.uuid;

		if (cdi) {
			add_option(text, "--device=nvidia.com/gpu=", uuid);
		} else if (i == 0) {
			add_option(text, "--gpus=", quote);
			text_add(text, "device=%s", uuid);
		} else {
			text_add(text, ",%s", uuid);
		}
	}
	text_add(text, "%s", quote);
}

static void add_nodes(struct text *text, const struct snapshot *machine,
		      const struct gpu_list *gpus)
{
	const struct gpu *first = &machine->gpus[gpus->gpus[0]];
	const char *hierarchy = getenv(HIERARCHY);

	if (backends[first->is.vendor] == &amd_backend)
		add_option(text, "--device=/dev/", first->shared_node);
	else if (hierarchy && *hierarchy && !strpbrk(hierarchy, " \t\n"))
		add_option(text, "--env=" HIERARCHY "=", hierarchy);
	for (unsigned int i = 0; i < gpus->count; i++)
		add_option(text, "--device=/dev/", machine->gpus[gpus->gpus[i]].node);
}

/* Like a fence, a container has only these GPUs' nodes, and runtimes number what they find. */
static int add_mask(struct text *text, const struct snapshot *machine, const struct gpu_list *gpus,
		    enum mask_form form)
{
	scoped(variables_clear) struct variables variables = { 0 };
	scoped_free struct snapshot *view = malloc(sizeof(*view));
	struct gpu_list inside;

	if (!view)
		return -ENOMEM;
	fence_view(machine, gpus, view, &inside);
	mask_compose(view, &inside, form, &variables);
	for (size_t i = 0; i < variables.count; i++)
		if (strchr(variables.entries[i], '='))
			add_option(text, "--env=", variables.entries[i]);
	return variables.incomplete ? -ENOMEM : 0;
}

int docker_add_gpus(struct text *text, const struct snapshot *machine, const struct gpu_list *gpus,
		    enum mask_form form, const struct engine *engine)
{
	if (gpus->count && backends[machine->gpus[gpus->gpus[0]].is.vendor] == &nvidia_backend) {
		add_nvidia(text, machine, gpus, takes_cdi_names(engine));
		return add_mask(text, machine, gpus, form);
	}

	/* CUDA's images ask for all, and get them where NVIDIA's runtime is the default. */
	add_option(text, "--env=", "NVIDIA_VISIBLE_DEVICES=void");
	if (!gpus->count)
		return 0;
	add_nodes(text, machine, gpus);
	return add_mask(text, machine, gpus, form);
}
