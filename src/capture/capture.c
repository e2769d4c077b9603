#include "capture/capture.h"

#include <sys/utsname.h>

#include "base/array.h"
#include "base/clock.h"
#include "capture/disguise.h"
#include "capture/record.h"
#include "gpu/sampler.h"
#include "job/output.h"
#include "proc/process.h"

/* Between the two readings of a counter, whose difference is a load or a power. */
#define COUNTING_NS (250 * MSEC)

static json_t *take_files(int64_t timeout_ns)
{
	scoped_json json_t *files = interview_hold(record_files, NULL, timeout_ns);
	bool counts = false;
	const char *path;
	json_t *file;

	json_object_foreach(files, path, file)
		counts |= record_is_counter(path, file);
	if (!counts)
		return take_ptr(&files);

	clock_poll(NULL, 0, clock_after(COUNTING_NS));

	scoped_json json_t *again = interview_hold(record_counters, files, timeout_ns);

	json_object_foreach(again, path, file)
		if (record_is_counter(path, file))
			json_object_set(json_object_get(files, path), "later", file);
	return again ? take_ptr(&files) : NULL;
}

/* The answer to an interview of one question, or @fallback, which it takes over. */
static json_t *take_one(interviewer *ask, const char *key, json_t *fallback, int64_t timeout_ns)
{
	scoped_json json_t *sheet = interview_hold(ask, NULL, timeout_ns);
	json_t *answer = json_object_get(sheet, key);

	if (sheet && (!answer || answer_has_fate(answer)))
		return fallback;
	json_decref(fallback);
	return json_incref(answer);
}

static int compare_age(const void *key, const void *item)
{
	const json_t *a = key, *b = *(void *const *)item;
	int64_t ticks = json_get_count(a, "start_ticks", INT64_MAX) -
			json_get_count(b, "start_ticks", INT64_MAX);
	int64_t pids = json_get_count(a, "pid", INT32_MAX) - json_get_count(b, "pid", INT32_MAX);

	return (ticks ?: pids) > 0 ? 1 : -1;
}

/* Oldest first: that puts parents before children, and says who owns a shared DRM client. */
static json_t *take_processes(const json_t *capture, int64_t timeout_ns)
{
	scoped_json json_t *by_pid = interview_hold(record_processes, capture, timeout_ns);
	scoped_free void **sorted = NULL;
	size_t count = 0, at;
	const char *pid;
	json_t *process;

	json_object_foreach(by_pid, pid, process) {
		if (answer_has_fate(process))
			continue;
		array_find(sorted, count, process, compare_age, &at);
		if (!array_insert(&sorted, &count, at))
			return NULL;
		sorted[at] = process;
	}

	json_t *processes = by_pid ? json_array() : NULL;

	for (size_t i = 0; i < count; i++)
		json_push(&processes, json_incref(sorted[i]));
	return processes;
}

static json_t *take(int64_t timeout_ns)
{
	struct utsname system = { 0 };

	uname(&system);

	json_t *capture = json_members({ "format", json_string(CAPTURE_FORMAT) },
				       { "version", json_integer(CAPTURE_VERSION) },
				       { "gpudibs", json_string(GPUDIBS_VERSION) },
				       { "taken", json_timestamp(clock_wall_ns()) },
				       { "kernel", json_text(system.release) },
				       { "in_container", json_boolean(process_in_container()) });

	json_put(&capture, "symbols", interview_hold(record_symbols, NULL, timeout_ns));
	json_put(&capture, "calls", interview_hold(record_calls, NULL, timeout_ns));
	json_put(&capture, "files", take_files(timeout_ns));
	json_put(&capture, "drm", take_one(record_drm, "drm", json_null(), timeout_ns));
	json_put(&capture, "claims", take_one(record_claims, "claims", json_array(), timeout_ns));
	json_put(&capture, "processes", take_processes(capture, timeout_ns));
	return capture;
}

static int cannot_write(const char *path, int code, struct error *error)
{
	return error_set(
		error, code,
		"cannot write the capture to '%.512s': %s; name a file in a directory that "
		"exists, has room and that you may write",
		path, strerror(-code));
}

int capture_write(const char *path, struct error *error)
{
	scoped(output_close) struct output output = OUTPUT_NONE;
	int64_t timeout_ns;
	int r = sampler_read_timeout(error, &timeout_ns);

	if (r < 0)
		return r;
	r = output_open(path, "", OUTPUT_REPLACED, error, &output);
	if (r < 0)
		return cannot_write(path, r, error);

	scoped_json json_t *capture = take(timeout_ns);
	scoped_free char *text =
		capture && disguise_capture(capture) ? json_render(capture, true) : NULL;

	if (!text)
		return error_set(error, -ENOMEM,
				 "cannot take a capture: out of memory, processes or descriptors; "
				 "see ulimit -a");
	if (strlen(text) > CAPTURE_MAX_BYTES)
		return error_set(error, -EFBIG,
				 "the capture would be %s, and at most %s can be replayed; take it "
				 "when fewer processes use the GPUs",
				 format_size(strlen(text)).text,
				 format_size(CAPTURE_MAX_BYTES).text);

	r = output_replace(&output, text);
	return r < 0 ? cannot_write(path, r, error) : 0;
}
