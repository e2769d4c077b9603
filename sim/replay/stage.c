#include "replay/stage.h"

#include <fcntl.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "cli/environment.h"
#include "machine/state.h"
#include "replay/claims.h"
#include "replay/files.h"
#include "replay/pids.h"

static int publish(int dir_fd, const char *name, const json_t *json)
{
	scoped_free char *text = json_render(json, false);

	return text ? file_publish(dir_fd, name, text) : -ENOMEM;
}

static int build_files(struct stage *stage, json_t *files, struct error *error)
{
	const char *path = "";
	int r = files_build(stage->dir_fd, files, &stage->tickers, &path);
	char buffer[256];
	struct text shown = TEXT(buffer);

	if (r == 0)
		return 0;
	text_add_inert(&shown, path);
	if (r == -ENOTDIR || r == -ELOOP || r == -EEXIST || r == -ENAMETOOLONG || r == -E2BIG)
		return error_set(error, r,
				 "the capture is damaged: no file '%s' can stand beside the others "
				 "(%s); take another with gpudibs doctor --capture FILE",
				 buffer, strerror(-r));
	return error_set(error, r,
			 "cannot create the machine's '%s': %s; set TMPDIR to a directory "
			 "with room",
			 buffer, strerror(-r));
}

static int populate(struct stage *stage, const json_t *capture, struct spaces spaces)
{
	scoped_json json_t *pids = cast_pids(&stage->cast);
	scoped_json json_t *nvml =
		json_members({ "symbols", json_incref(json_object_get(capture, "symbols")) },
			     { "calls", json_incref(json_object_get(capture, "calls")) });
	int r = publish(stage->dir_fd, PIDS_FILE, pids) ?: publish(stage->dir_fd, NVML_FILE, nvml);

	r = r ?: files_translate_pids(stage->dir_fd, pids);
	r = r ?: claims_post(stage->dir_fd, SHARED_DIR "/gpudibs", capture, pids);
	return r ?: spaces.mounts ? cast_dress(&stage->cast, stage->dir_fd, &stage->tickers) : 0;
}

int stage_build(struct stage *stage, const json_t *capture, struct spaces spaces,
		const char *program, const char *directory, struct error *error)
{
	*stage = (struct stage){
		.dir_fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC),
		.cast = { .capture = capture, .lifeline_fd = -1 },
	};

	int r = stage->dir_fd < 0 ? -errno : spaces.pids ? spaces_mount_proc() : 0;

	if (r < 0)
		return error_set(error, r, "cannot start the machine: %s", strerror(-r));
	r = build_files(stage, json_object_get(capture, "files"), error);
	if (r < 0)
		return r;
	r = cast_summon(&stage->cast, program, directory);
	if (r < 0)
		return error_set(error, r,
				 "cannot start a stand-in for each captured process: %s; see "
				 "ulimit -u and ulimit -n",
				 strerror(-r));
	r = populate(stage, capture, spaces);
	if (r < 0)
		return error_set(error, r,
				 "cannot build the machine in %s: %s; see that there is room, or "
				 "take another capture",
				 directory, strerror(-r));
	tickers_tick(&stage->tickers, stage->dir_fd);
	return 0;
}

void stage_run(struct stage *stage, int stop_fd)
{
	struct pollfd stop = { .fd = stop_fd, .events = POLLIN };

	while (clock_poll(&stop, 1, tickers_tick(&stage->tickers, stage->dir_fd)) == 0)
		continue;
}

void stage_strike(struct stage *stage)
{
	cast_dismiss(&stage->cast);
	close_fd(&stage->dir_fd);
}

bool stage_is_here(void)
{
	char path[PATH_MAX];

	text_format(path, "%s/" NVML_FILE, getenv(SIM_VARIABLE) ?: "");
	return getenv(SIM_VARIABLE) && access(path, F_OK) == 0;
}
