/* What the unit tests share: tables, made-up machines, and GPUs spelled as "2,0". */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/scoped.h"
#include "gpu/mask.h"

#define GIB (1024 * MIB)

#define row_foreach(row, table) \
	for (typeof(&(table)[0]) row = (table); (row) < (table) + ARRAY_SIZE(table); (row)++)

/* As cmocka's assertions, but a failure also names the table's row by its @input. */
#define check_int(input, got, wanted) \
	check_int_at(__FILE__, __LINE__, input, (int64_t)(got), (int64_t)(wanted))
#define check_text(input, got, wanted) check_text_at(__FILE__, __LINE__, input, got, wanted)
#define check_contains(input, got, part) check_contains_at(__FILE__, __LINE__, input, got, part)

void check_int_at(const char *file, int line, const char *input, int64_t got, int64_t wanted);
void check_text_at(const char *file, int line, const char *input, const char *got,
		   const char *wanted);
void check_contains_at(const char *file, int line, const char *input, const char *got,
		       const char *part);

/* Of the first four GPUs of each vendor. The first two of each begin alike. */
#define NVIDIA_0 "GPU-a1b2c3d4-0000-4a5b-8c6d-0123456789ab"
#define NVIDIA_1 "GPU-a1ffe0d1-1111-4a5b-8c6d-0123456789ab"
#define NVIDIA_2 "GPU-7cde9f02-2222-4a5b-8c6d-0123456789ab"
#define NVIDIA_3 "GPU-12345678-3333-4a5b-8c6d-0123456789ab"
#define AMD_0 "GPU-b0a1000000000000"
#define AMD_1 "GPU-b0c2000000000001"
#define AMD_2 "GPU-de3f000000000002"
#define AMD_3 "GPU-00e4000000000003"

/* Idle GPUs, NVIDIA's first; GPU N is on PCI bus 0x1a + N. Valid until the next call. */
struct snapshot *machine_with(unsigned int nvidia_count, unsigned int amd_count);

/* Adds a processor's graphics, then @card_count cards of @tiles tiles each. */
void machine_add_intel(struct snapshot *machine, bool integrated, unsigned int card_count,
		       unsigned int tiles);

/* The same numbers at every run, from 0 to @bound - 1. */
uint64_t random_below(uint64_t *seed, uint64_t bound);

/* Overwrites, repeats or cuts off a few random parts of a string. */
void random_damage(uint64_t *seed, char *string, size_t size);

struct gpu_list list_of(const char *indices);
struct gpu_set set_of(const char *indices);
struct label list_text(struct gpu_list list);
struct label set_text(struct gpu_set set);

/* Makes "A=1 B=2" the whole environment, on a machine where MPS does not run. */
void environment_is(const char *assignments);

/* The value of a variable, or "unset". */
const char *variable(const char *name);

struct mask_case {
	const char *value;
	const char *visible;
};

/* Checks what @filter leaves of all the GPUs of @machine. */
void check_mask(const struct snapshot *machine,
		void (*filter)(const struct snapshot *, const char *, struct gpu_list *),
		const struct mask_case *row);
