/* Visibility variables: what an inherited mask lets a runtime see, and writing a new one. */
#pragma once

#include "base/variables.h"
#include "gpu/snapshot.h"

enum mask_form {
	MASK_DEFAULT, /* Indices, unless they cannot be trusted to name the right GPUs. */
	MASK_INDEX,
	MASK_UUID,
};

struct mask {
	struct gpu_list visible; /* In the runtime's order. Instances only if it names them. */
	char source[256];	 /* "NAME=value ..."; empty if no variable applies. */
	bool means_none;	 /* Set to nothing or -1, which people do on purpose. */
	bool order_is_guess;	 /* The runtime may number these GPUs otherwise than we do. */
};

/* What the runtime of @vendor would see in this process's environment. */
void mask_read(const struct snapshot *snapshot, unsigned int vendor, struct mask *ret);

/* Adds the variables by which runtimes see @gpus and no others. */
void mask_compose(const struct snapshot *snapshot, const struct gpu_list *gpus, enum mask_form form,
		  struct variables *variables);

/* Sets them in this process's environment. */
int mask_write(const struct snapshot *snapshot, const struct gpu_list *gpus, enum mask_form form);

/* Hides every GPU from every runtime. Needs no driver. */
int mask_write_none(void);

/* For the vendors' own mask code. */

/* Applies @variable through @filter, which narrows and reorders a list. False if it is unset. */
bool mask_apply(const struct snapshot *snapshot, struct mask *mask, const char *variable,
		void (*filter)(const struct snapshot *snapshot, const char *value,
			       struct gpu_list *gpus));

/* The number that its runtime gives @gpu when there is no mask. */
unsigned int mask_ordinal(const struct snapshot *snapshot, unsigned int gpu);

#define MASK_TEXT_MAX ((size_t)GPU_MAX * GPU_ID_MAX)
