/* Loading NVML, and hiding the differences between its versions. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"
#include "gpu/nvml_abi.h"

/* The bare name is the toolkit's link stub. */
#define NVML_SONAME "libnvidia-ml.so.1"

/* Symbols that tell a driver's age. */
#define NVML_IN_535_43 "nvmlDeviceGetConfComputeMemSizeInfo"
#define NVML_IN_LATE_535 "nvmlDeviceGetRunningProcessDetailList"

enum nvml_list {
	NVML_LIST_COMPUTE,
	NVML_LIST_GRAPHICS,
	NVML_LIST_MPS,
	NVML_LIST_COUNT,
};

#define NVML_LIST_VERSIONS 3

/* A function that this driver lacks is NULL: call through nvml_call(). */
struct nvml_library {
#define X(member, symbol, parameters) int(*member) parameters; /* NOLINT(bugprone-macro-*) */
	NVML_FUNCTIONS(X)
#undef X
	struct {
		int (*call)(struct nvml_device *device, unsigned int *count, void *entries);
		size_t entry_size;
	} lists[NVML_LIST_COUNT][NVML_LIST_VERSIONS];

	void *entries;
	unsigned int capacity;

	bool muddles_pids; /* It half translates them, and we are in a container. */
};

#define nvml_call(library, member, ...) \
	((library)->member ? (library)->member(__VA_ARGS__) : NVML_FUNCTION_NOT_FOUND)

/* Loads and starts NVML. -ENODEV if this machine has no NVIDIA driver. */
int nvml_library_load(struct nvml_library *library, struct error *error);

/* Returns an nvml_result. The entries are valid until the next call. */
int nvml_library_list(struct nvml_library *library, struct nvml_device *device, enum nvml_list list,
		      const struct nvml_process_v1 **ret, unsigned int *ret_count);

/* The size of an entry of the function called @list, given which of those two symbols exist. */
size_t nvml_entry_size(const char *list, bool since_535_43, bool since_late_535);

/* Whether a driver of this version lists processes under the host's pids inside a container. */
bool nvml_gives_host_pids(const char *version);

/* Whether it lists them under the container's, but keeps their memory and load under the host's. */
bool nvml_half_translates_pids(const char *version);

static inline bool nvml_unsupported(int result)
{
	return result == NVML_NOT_SUPPORTED || result == NVML_FUNCTION_NOT_FOUND ||
	       result == NVML_NO_PERMISSION;
}
