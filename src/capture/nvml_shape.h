/*
 * NVML's functions, sorted by what they take and give, so that one piece of code can record them
 * all and another can replay them. A new line of NVML_FUNCTIONS needs nothing here unless its
 * parameters are of a new shape, and then nvml_shape.c does not compile.
 */
#pragma once

#include <stdint.h>

#include "base/json.h"
#include "gpu/nvml_library.h"

#define NVML_LIST_VERSIONS_OF(X, kind)              \
	X(nvmlDeviceGet##kind##RunningProcesses)    \
	X(nvmlDeviceGet##kind##RunningProcesses_v2) \
	X(nvmlDeviceGet##kind##RunningProcesses_v3)
#define NVML_LISTS(X)                      \
	NVML_LIST_VERSIONS_OF(X, Compute)  \
	NVML_LIST_VERSIONS_OF(X, Graphics) \
	NVML_LIST_VERSIONS_OF(X, MPSCompute)

/* Never called: see nvml_entry_size(). */
#define NVML_LANDMARKS(X) \
	X(nvmlDeviceGetConfComputeMemSizeInfo) X(nvmlDeviceGetRunningProcessDetailList)

/* Every parameter is an integer or a pointer, and so is passed as a word on any Linux ABI. */
#define NVML_WORDS 4
typedef int nvml_function(uintptr_t, uintptr_t, uintptr_t, uintptr_t);

#define NVML_ENTRY_MAX_BYTES 64U

/* What follows the device and the selector, where a function has those. */
enum nvml_output {
	NVML_GIVES_NOTHING,
	NVML_GIVES_FIELDS,	 /* One pointer or two. */
	NVML_GIVES_TEXT,	 /* A buffer and its size. */
	NVML_GIVES_HANDLE,	 /* A pointer. */
	NVML_GIVES_PROCESSES,	 /* A pointer to a count, and an array. */
	NVML_GIVES_SAMPLES,	 /* An array, a pointer to a count, and a time. */
	NVML_GIVES_EVENT_SET,	 /* A pointer. */
	NVML_GIVES_SUBSCRIPTION, /* A mask and a set. */
	NVML_GIVES_EVENT,	 /* A set, a pointer and a timeout. Not recorded. */
	NVML_TAKES_EVENT_SET,	 /* Not recorded. */
	NVML_NEVER_CALLED,
};

struct nvml_field {
	const char *name;
	size_t offset, size;
	bool is_text;
	unsigned int pointer; /* 1 if it lies behind the second. */
};

struct nvml_shape {
	bool of_device, has_peer, has_selector; /* The parameters that come first, in this order. */
	enum nvml_output output;
	const struct nvml_field *fields; /* They end with one that has no name. */
	unsigned int version;		 /* What the caller puts at the start of the struct. */
};

struct nvml_symbol {
	const char *name;
	const struct nvml_shape *shape;
};

/* They end with one that has no name. */
extern const struct nvml_symbol nvml_symbols[];

/* @name must be among them. */
const struct nvml_symbol *nvml_symbol_named(const char *name);

/* A card, or one of its MIG instances. It stands for a handle, which is an address. */
struct nvml_place {
	int card, slot; /* Negative for none. */
	int peer;	/* The second card, if the function takes one. */
};

#define NVML_NOWHERE ((struct nvml_place){ .card = -1, .slot = -1 })

struct nvml_key {
	char text[128];
};

/* "nvmlDeviceGetClockInfo(gpu0, 1)", "nvmlDeviceGetUUID(gpu0.2)" or "nvmlInit_v2()". */
struct nvml_key nvml_key_of(const struct nvml_symbol *symbol, struct nvml_place place,
			    unsigned int selector);

/* JSON's integers have a sign, so 2^64 - 1 is written as -1. */
void nvml_fields_save(const struct nvml_field *fields, void *const *pointers, json_t **object);
void nvml_fields_load(const struct nvml_field *fields, const json_t *object, void *const *pointers);
