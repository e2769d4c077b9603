/* A vendor's runtime is one table. Its functions may crash or hang, and run only in a probe. */
#pragma once

#include <limits.h>

#include "base/error.h"
#include "gpu/snapshot.h"
#include "verify/runtime_abi.h"

#define CALL_NAME_MAX 32

/* What a runtime says that one of its devices is. Either may be unknown. */
struct runtime_device {
	char uuid[40]; /* Its digits as `status` spells them, or empty. */
	struct reading pci;
};

/* A loaded runtime. */
struct runtime_library {
	void *handle;
	char *call;	     /* Takes the name of each function before it is called. */
	const char *missing; /* A function that the library lacks. */
	union {
		struct cuda_api cuda;
		struct hip_api hip;
	};
};

/* All functions that return an int return the vendor's code. */
struct runtime {
	const char *name, *vendor;
	const char *const *sonames;   /* The newest first. Both lists end with NULL. */
	const char *const *variables; /* Those that hide devices from it. */
	/* Where it is installed if it is off the loader's path, and a variable that says so too. */
	const char *home, *home_variable;
	const char *remedy; /* For a machine where it does not start. */

	const char *pin_call;
	bool pin_needs_context;
	bool leaves_tokens;   /* On every GPU. A snapshot does not list a process for those. */
	bool edges_are_known; /* The vendor says what its pinned allocator does with bad input. */

	void (*bind)(struct runtime_library *library);
	const char *(*name_code)(const struct runtime_library *library, int code); /* Or NULL. */
	int (*start)(struct runtime_library *library, int *ret_count);
	int (*identify)(struct runtime_library *library, int ordinal, struct runtime_device *ret);
	/* Makes a device the current one. */
	int (*select)(struct runtime_library *library, int ordinal);
	/* Allocates on the current device, and writes there. Nothing is ever freed. */
	int (*fill)(struct runtime_library *library, size_t size);
	int (*pin)(struct runtime_library *library, void **ret, size_t size, unsigned int flags);
};

extern const struct runtime cuda_runtime, hip_runtime;

/* NULL if we drive none for this vendor. */
const struct runtime *runtime_of(unsigned int vendor);

/* Loads it for good, and gives the file that it came from. */
int runtime_load(const struct runtime *runtime, struct runtime_library *library,
		 char ret_path[PATH_MAX], struct error *error);

/* For the tables. */

void *runtime_find(struct runtime_library *library, const char *symbol, bool needed);

#define runtime_bind(library, api, symbol, needed) \
	((library)->api.symbol =                   \
		 (typeof((library)->api.symbol))runtime_find(library, #symbol, needed))

#define runtime_call(library, api, symbol, ...) \
	(text_copy((library)->call, CALL_NAME_MAX, #symbol), (library)->api.symbol(__VA_ARGS__))
