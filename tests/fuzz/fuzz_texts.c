/* Short texts of other programs and people: an engine, a canceller, DCGM's files, top's filter. */
#include <fcntl.h>
#include <string.h>

#include "cli/top/listing.h"
#include "fuzz.h"
#include "job/farewell.h"
#include "job/run.h"
#include "lock/pulse.h"
#include "lock/reservation_idle.h"
#include "metrics/job_mapping.h"

/* Two leases, on GPU 0 and on GPU 1. */
static struct board two_leases(struct posting postings[2])
{
	for (unsigned int i = 0; i < 2; i++) {
		postings[i] = (struct posting){
			.claim = { .state = CLAIM_HELD, .count = 1, .gpus = gpu_set_of(i) },
			.uid = geteuid(),
			.ends_ns = NEVER,
		};
		text_format(postings[i].claim.id, "lease%u", i);
	}
	return (struct board){ .postings = postings, .count = 2 };
}

/* With its last look and question in the future, it neither reads /proc nor runs the engine. */
static void try_answer(struct input *input)
{
	static struct record record = { .cidfile_released = true };
	struct container container = {
		.run = &(struct run){ .record = &record },
		.id = { "0123456789abcdef" },
		.farewell = { .awaits = true, .listed_ns = NEVER - 1, .asked_ns = NEVER - 1 },
		.petition.succeeded = *input_text(input),
	};
	char lines[sizeof(container.petition.output) + 1];

	text_set(container.petition.output, input_text(input));
	text_format(lines, "\n%s", container.petition.output);
	require((farewell_advance(&container, 0, NEVER) == CONTAINER_RUNS) ==
		(container.petition.succeeded && strstr(lines, "\ntrue")));
}

static void try_script(struct input *input)
{
	const char *script = input_text(input);
	struct engine engine;

	write_text("docker", script);
	require(chmod("docker", 0755) == 0);
	require(engine_parse((char *[]){ "./docker", "run", "image", NULL }, &engine));

	bool calls_podman = text_after(script, "#!") && strstr(script, "podman \"$@\"");

	require(engine_is_podman(&engine) == calls_podman ||
		(calls_podman && strlen(script) > 1000));
}

/* The word goes into a message of one line. */
static void try_pipe(struct input *input)
{
	char heard[USER_NAME_MAX] = "";
	size_t size = input->size < PIPE_BUF ? input->size : PIPE_BUF;
	int fds[2];

	require(pipe2(fds, O_NONBLOCK | O_CLOEXEC) == 0);

	scoped_fd int reader = fds[0], writer = fds[1];

	require(write(writer, input->data, size) == (ssize_t)size);
	pulse_listen(reader, heard, sizeof(heard));
	require(!strchr(heard, '\n') && !size == !*heard);
}

static void try_idle_record(struct input *input)
{
	scoped_fd int dir_fd = open(".", O_RDONLY | O_CLOEXEC);
	struct posting postings[2];

	(void)two_leases(postings);
	postings->claim.idle_ns = SEC;
	write_bytes(board_files("lease0").idle, input->data, input->size);
	require(chmod(board_files("lease0").idle, 0666) == 0);

	bool ended = idle_has_ended(dir_fd, postings);

	require(!ended || (input->size >= 24 && memcmp(input->data, "GDIDLE", 6) == 0));
	require(idle_restart(dir_fd, postings) == (ended ? -ESTALE : 0));
	require(idle_has_ended(dir_fd, postings) == ended);
}

/* GPU 2 has no lease, so its file goes, unless a line of it is somebody else's. */
static void try_job_mapping(struct input *input)
{
	const char *text = input_text(input);
	struct posting postings[2];
	struct board board = two_leases(postings);
	bool foreign = !text_after(text, "gpudibs/");
	struct error error;

	for (const char *end = text; (end = strchr(end, '\n')) && *++end;)
		foreign |= !text_after(end, "gpudibs/");
	foreign = foreign || text[strlen(text) - 1] != '\n';
	write_text("jobs/2", text);
	require(job_mapping_write("jobs", mixed_machine(), &board, &error) == 0);
	require(foreign == (access("jobs/2", F_OK) == 0) || (!foreign && strlen(text) > 4000));
}

static int count_rows(const struct model *model, const char *filter)
{
	scoped(listing_clear) struct listing listing = { 0 };
	struct query query = { 0 };

	text_set(query.filter, filter);
	require(listing_build(&listing, model, &query) == 0);
	return listing_size(&listing, PANE_JOBS);
}

/* A further word can only hide rows. */
static void try_filter(struct input *input)
{
	static const struct past past;
	scoped(model_clear) struct model model = { 0 };
	const char *filter = input_text(input);
	scoped_free char *first = strndup(filter, strcspn(filter, " "));
	struct posting postings[2];
	struct board board = two_leases(postings);
	struct scene scene = { mixed_machine(), &(struct census){ 0 }, &board,
			       &(struct tolerance){ 0 } };

	text_set(postings->claim.note, input_text(input));
	require(model_build(&model, &scene, &past, &(struct footprints){ 0 }) == 0);
	require(count_rows(&model, filter) <= count_rows(&model, first));
	require(count_rows(&model, "gpu:1") == 1);
}

/* The first byte says which it is. */
void fuzz(struct input *input)
{
	static void (*const readers[])(struct input *) = {
		try_answer, try_script, try_pipe, try_idle_record, try_job_mapping, try_filter,
	};
	uint8_t pick;

	input_bytes(input, &pick, 1);
	readers[pick % ARRAY_SIZE(readers)](input);
}
