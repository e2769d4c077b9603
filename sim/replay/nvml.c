/* A libnvidia-ml.so.1 that gives a capture's answers, and has only the symbols that it had. */
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>

#include "base/clock.h"
#include "capture/format.h"
#include "capture/nvml_shape.h"
#include "machine/state.h"
#include "replay/pids.h"

#define NVML_TIMEOUT 10
#define SLOWEST_MS 60000

/* A handle is no address, since nobody may look behind it. */
#define HANDLE_BASE 0x10000U
#define HANDLE_SLOTS 256U

/* NVML's interface has no context to keep this in. */
static struct {
	pthread_once_t once;
	char path[PATH_MAX];
	json_t *nvml, *pids;
} library = { .once = PTHREAD_ONCE_INIT };

/* Debian's static jansson reaches for stdin as only a program may. It merely compares with it. */
FILE *no_stdin __asm__("stdin");

static void load(void)
{
	const char *directory = getenv(SIM_VARIABLE);

	if (!directory)
		return;
	text_format(library.path, "%s/" PIDS_FILE, directory);
	library.pids = json_load_file(library.path, 0, NULL);
	text_format(library.path, "%s/" NVML_FILE, directory);
	library.nvml = library.pids ? json_load_file(library.path, 0, NULL) : NULL;
}

/* One that the capture has never heard of exists, and is not supported. */
static bool has(const char *symbol)
{
	pthread_once(&library.once, load);
	return !json_is_false(json_object_get(json_object_get(library.nvml, "symbols"), symbol));
}

static uintptr_t handle_of(struct nvml_place parent, unsigned int selector)
{
	return parent.card < 0 ? HANDLE_BASE + (uintptr_t)selector * HANDLE_SLOTS
			       : HANDLE_BASE + (uintptr_t)parent.card * HANDLE_SLOTS + selector + 1;
}

static struct nvml_place place_of(uintptr_t handle)
{
	return (struct nvml_place){ .card = (int)((handle - HANDLE_BASE) / HANDLE_SLOTS % INT_MAX),
				    .slot = (int)(handle % HANDLE_SLOTS) - 1 };
}

static void *pointer(uintptr_t word)
{
	return (void *)word; /* NOLINT(performance-no-int-to-ptr) */
}

static void sleep_ms(int64_t ms)
{
	for (int64_t end_ns = clock_after(ms * MSEC); clock_now_ns() < end_ns;)
		clock_poll(NULL, 0, end_ns);
}

static _Noreturn void meet_fate(const char *fate)
{
	sigset_t segv;

	if (strcmp(fate, FATE_CRASH) == 0) {
		sigemptyset(&segv);
		sigaddset(&segv, SIGSEGV);
		prctl(PR_SET_DUMPABLE, 0);
		signal(SIGSEGV, SIG_DFL);
		pthread_sigmask(SIG_UNBLOCK, &segv, NULL);
		raise(SIGSEGV);
	}
	for (;;)
		pause();
}

static void translate_at(char *bytes)
{
	unsigned int pid;

	memcpy(&pid, bytes, sizeof(pid));
	pid = pids_translate(library.pids, pid);
	memcpy(bytes, &pid, sizeof(pid));
}

/* Word by word as the driver wrote them, so that a wrong guess at their size goes wrong again. */
static void write_entries(const json_t *answer, size_t expected, size_t room, char *bytes)
{
	const json_t *entries = json_object_get(answer, "entries");
	size_t size = (size_t)json_get_count(answer, "entry_bytes", NVML_ENTRY_MAX_BYTES) / 8 * 8;
	size_t count = json_array_size(entries);

	size = size ?: expected;
	for (size_t at = 0; at < count * size && at < room * expected; at += 8) {
		const json_t *entry = json_array_get(entries, at / size);
		unsigned int pid[2] = { (unsigned int)json_get_count(entry, "pid", UINT32_MAX) };
		json_int_t word = json_integer_value(
			json_array_get(json_object_get(entry, "rest"), at % size / 8 - 1));

		memcpy(bytes + at, at % size ? (const void *)&word : pid, 8);
		/* Nor may what such a guess takes for a pid be that of a stranger. */
		if (at % size == 0 || (at % expected == 0 && at < count * expected))
			translate_at(bytes + at);
	}
}

/* Returns false if the entries do not fit. A count may have been captured with none. */
static bool give_count(const json_t *answer, unsigned int *count, const void *entries)
{
	size_t room = entries ? *count : 0;
	size_t needed = json_array_size(json_object_get(answer, "entries"));
	size_t claimed = (size_t)json_get_count(answer, "count", UINT32_MAX);

	*count = (unsigned int)(claimed > room ? claimed : needed);
	return needed <= room;
}

static int give_processes(const char *symbol, const json_t *answer, unsigned int *count,
			  char *entries)
{
	size_t expected = nvml_entry_size(symbol, has(NVML_IN_535_43), has(NVML_IN_LATE_535));
	size_t room = *count;

	if (!give_count(answer, count, entries))
		return NVML_INSUFFICIENT_SIZE;
	if (!entries)
		return NVML_OK;
	memset(entries, 0, (*count < room ? *count : room) * expected);
	write_entries(answer, expected, room, entries);
	return NVML_OK;
}

/* They are as old now as they were then. */
static int give_samples(const struct nvml_shape *shape, const json_t *answer,
			struct nvml_process_sample *samples, unsigned int *count)
{
	int64_t shift_us = clock_wall_ns() / 1000 - json_get_count(answer, "asked_us", INT64_MAX);
	const json_t *entries = json_object_get(answer, "entries");

	if (!give_count(answer, count, samples))
		return NVML_INSUFFICIENT_SIZE;
	for (size_t i = 0; samples && i < json_array_size(entries); i++) {
		nvml_fields_load(shape->fields, json_array_get(entries, i),
				 (void *[]){ &samples[i] });
		samples[i].pid = pids_translate(library.pids, samples[i].pid);
		samples[i].timestamp_us += (unsigned long long)shift_us;
	}
	return NVML_OK;
}

static int give(const struct nvml_symbol *symbol, const json_t *answer, uintptr_t handle,
		const uintptr_t *outputs)
{
	enum nvml_output output = symbol->shape->output;
	void *first = pointer(outputs[0]), *second = pointer(outputs[1]);

	if (output == NVML_GIVES_SAMPLES)
		return give_samples(symbol->shape, answer, first, second);
	if (output == NVML_GIVES_PROCESSES)
		return give_processes(symbol->name, answer, first, second);
	if (output == NVML_GIVES_FIELDS)
		nvml_fields_load(symbol->shape->fields, answer, (void *[]){ first, second });
	if (output == NVML_GIVES_TEXT)
		text_copy(first, (unsigned int)outputs[1], json_get_text(answer, "text"));
	if (output == NVML_GIVES_HANDLE || output == NVML_GIVES_EVENT_SET)
		*(void **)first = pointer(handle);
	return NVML_OK;
}

static int replay(const char *name, const uintptr_t *words)
{
	const struct nvml_symbol *symbol = nvml_symbol_named(name);
	const struct nvml_shape *shape = symbol->shape;
	struct nvml_place place = shape->of_device ? place_of(*words++) : NVML_NOWHERE;

	if (shape->has_peer)
		place.peer = place_of(*words++).card;

	unsigned int selector = shape->has_selector ? (unsigned int)*words++ : 0;

	pthread_once(&library.once, load);
	/* When the machine goes, so do the stand-ins, and their pids are anybody's. */
	if (!library.nvml || access(library.path, F_OK) < 0)
		return NVML_DRIVER_NOT_LOADED;
	if (shape->output == NVML_TAKES_EVENT_SET)
		return NVML_OK;
	if (shape->output == NVML_GIVES_EVENT) {
		sleep_ms((unsigned int)words[2]);
		return NVML_TIMEOUT;
	}

	const json_t *answer = json_object_get(json_object_get(library.nvml, "calls"),
					       nvml_key_of(symbol, place, selector).text);

	if (answer_has_fate(answer))
		meet_fate(json_get_text(answer, "fate"));
	if (!json_is_integer(json_object_get(answer, "result")))
		return strcmp(name, "nvmlInit_v2") ? NVML_NOT_SUPPORTED : NVML_DRIVER_NOT_LOADED;
	sleep_ms(json_get_count(answer, "took_ms", SLOWEST_MS));
	return (int)json_integer_value(json_object_get(answer, "result"))
		       ?: give(symbol, answer, handle_of(place, selector), words);
}

/* dlsym() gives what the resolver of an indirect function returns, and that may be NULL. */
#define EXPORT(symbol)                                                                   \
	static int call_##symbol(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d)     \
	{                                                                                \
		return replay(#symbol, (const uintptr_t[NVML_WORDS + 1]){ a, b, c, d }); \
	}                                                                                \
	__attribute__((used)) static nvml_function *find_##symbol(void)                  \
	{                                                                                \
		return has(#symbol) ? call_##symbol : NULL;                              \
	}                                                                                \
	__attribute__((visibility("default"), ifunc("find_" #symbol))) nvml_function symbol;
#define EXPORT_FUNCTION(member, symbol, parameters) EXPORT(symbol)

NVML_FUNCTIONS(EXPORT_FUNCTION)
NVML_LISTS(EXPORT)
NVML_LANDMARKS(EXPORT)
