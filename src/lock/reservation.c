#include "lock/reservation.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/json.h"
#include "lock/pulse.h"
#include "lock/reservation_idle.h"

/* The kernel allows no more. */
#define OFFSET_MAX_S (INT64_MAX / SEC / 2)

/* A time namespace may set the clock off. */
int64_t reservation_clock_ns(void)
{
	char offsets[128];
	const char *line =
		file_read(AT_FDCWD, "/proc/self/timens_offsets", offsets, sizeof(offsets)) > 0
			? strstr(offsets, "boottime")
			: NULL;
	int64_t now_ns = clock_read_ns(CLOCK_BOOTTIME);
	char *rest;

	if (!line)
		return now_ns;

	int64_t seconds = strtoll(line + strlen("boottime"), &rest, 10),
		ns = strtoll(rest, NULL, 10);
	bool possible = seconds >= -OFFSET_MAX_S && seconds <= OFFSET_MAX_S && ns >= 0 && ns < SEC;

	return possible ? now_ns - seconds * SEC - ns : now_ns;
}

int64_t reservation_left_ns(const struct claim *claim, const char *boot_id)
{
	int64_t wall_ns = clock_wall_ns(), left_ns = claim->expires_wall_ns - wall_ns;

	if (left_ns <= 0 || !claim->expires_boot_ns)
		return left_ns;

	int64_t uptime_ns = reservation_clock_ns();

	/* The id alone proves no reboot: some containers are given one of their own. */
	if (strcmp(claim->boot_id, boot_id) != 0 && claim->since_wall_ns < wall_ns - uptime_ns)
		return 0;
	return earlier(left_ns, claim->expires_boot_ns - uptime_ns);
}

int reservation_make(struct lease *lease, int64_t span_ns, int64_t idle_ns, struct error *error)
{
	struct claim *claim = &lease->claim;
	int r = idle_ns ? idle_start(lease->state.claims_fd, claim->id) : 0;

	if (r < 0)
		return state_fail(&lease->state, error, r);
	claim->root = (struct process_ref){ 0 };
	claim->expires_wall_ns = clock_wall_ns() + span_ns;
	claim->expires_boot_ns = reservation_clock_ns() + span_ns;
	claim->idle_ns = idle_ns;
	return lease_publish(lease, error);
}

static json_t *read_own(const struct state *state, const char *id)
{
	scoped_free char *text = NULL;
	struct stat file;
	int r = file_read_untrusted(state->claims_fd, board_files(id).json, CLAIM_FILE_MAX, &file,
				    &text);

	return r == 0 && file.st_uid == geteuid() ? json_loads(text, 0, NULL) : NULL;
}

/* A machine of just the GPUs that @json holds, by which to read the others' claims. */
static struct snapshot *machine_of(const json_t *json)
{
	const json_t *ids = json_object_get(json, "gpus");
	struct snapshot *machine = calloc(1, sizeof(*machine));

	for (size_t i = 0; machine && i < json_array_size(ids) && i < GPU_MAX; i++) {
		text_set(machine->gpus[i].is.id, json_string_value(json_array_get(ids, i)) ?: "");
		machine->gpu_count++;
	}
	return machine;
}

/* It may have run out between our look and our write. As in a grant, one sees the other. */
static int confirm(const struct state *state, const char *id, const json_t *json)
{
	scoped_free struct snapshot *machine = machine_of(json);
	scoped(board_clear) struct board board = { 0 };
	int r = machine ? board_read(&board, state, machine, false) : -ENOMEM;
	const struct posting *own = board_find_lease(&board, id);

	if (r < 0)
		return r;
	return own && !gpu_set_count(board_held_against(&board, &own->claim)) ? 0 : -ESTALE;
}

static int publish(const struct state *state, const char *id, const json_t *json)
{
	scoped_free char *text = json_render(json, false);

	return text ? file_publish(state->claims_fd, board_files(id).json, text) : -ENOMEM;
}

/* Cut as in a new claim: a file that is too large would be ignored. */
static json_t *note_to_json(const char *note)
{
	char start[CLAIM_NOTE_MAX];

	text_set(start, note);
	return json_text_or_null(start);
}

/* The file is edited, and not written anew, so that what we do not understand of it stays. */
int reservation_extend(const struct state *state, const struct posting *posting, int64_t span_ns,
		       int64_t idle_ns, const char *note, int64_t *ret_wall_ns)
{
	const struct claim *claim = &posting->claim;
	scoped_json json_t *before = read_own(state, claim->id), *after = json_deep_copy(before);
	int64_t wall_ns = clock_wall_ns() + span_ns;
	int r = before ? 0 : -ESTALE;

	if (r == 0 && (idle_ns || claim->idle_ns))
		r = idle_restart(state->claims_fd, posting);
	if (r < 0)
		return r;
	json_extend(&after, { "expires", json_timestamp(wall_ns) },
		    { "expires_boot_ns", json_integer(reservation_clock_ns() + span_ns) });
	if (idle_ns)
		json_put(&after, "idle_ns", json_integer(idle_ns));
	if (note)
		json_put(&after, "note", note_to_json(note));

	r = publish(state, claim->id, after);
	if (r < 0)
		return r;
	r = confirm(state, claim->id, after);
	if (r < 0 && publish(state, claim->id, before) < 0)
		(void)reservation_end(state, posting);
	/* Its waiters have another time to tell of. */
	scoped_fd int bell_fd =
		pulse_reach(state->claims_fd, board_files(claim->id).pipe, posting->uid);

	if (r == 0)
		*ret_wall_ns = wall_ns;
	return r;
}

int reservation_end(const struct state *state, const struct posting *posting)
{
	struct claim_files files = board_files(posting->claim.id);
	/* Nobody else writes to the pipe, so to close this hangs up on all who sleep on it. */
	scoped_fd int bell_fd = pulse_reach(state->claims_fd, files.pipe, posting->uid);

	if (unlinkat(state->claims_fd, files.json, 0) < 0 && errno != ENOENT)
		return -errno;
	unlinkat(state->claims_fd, files.pipe, 0);
	unlinkat(state->claims_fd, files.idle, 0);
	return 0;
}

void reservation_describe(const struct claim *claim, struct text *text)
{
	time_t end = claim->expires_wall_ns / SEC, now = clock_wall_ns() / SEC;
	struct tm then = { 0 }, today = { 0 };
	char time[32];

	tzset();
	localtime_r(&end, &then);
	localtime_r(&now, &today);
	if (then.tm_year == today.tm_year && then.tm_yday == today.tm_yday)
		strftime(time, sizeof(time), "%H:%M", &then);
	else
		strftime(time, sizeof(time), "%Y-%m-%d %H:%M", &then);
	text_add(text, "until %s", time);
}
