#include "replay/claims.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/file.h>

#include "base/file.h"
#include "lock/claim.h"
#include "lock/pulse.h"
#include "replay/pids.h"

static int make_shared(int dir_fd, const char *name)
{
	int fd = mkdirat(dir_fd, name, 01777) < 0
			 ? -1
			 : openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

static json_t *rules_of(const json_t *claim, const json_t *pids)
{
	const json_t *tolerated = json_object_get(claim, "tolerates_pids");
	char buffer[CLAIM_RULES_MAX];
	struct text rules = TEXT(buffer);

	if (json_is_false(json_object_get(claim, "tolerates_defaults")))
		text_add(&rules, "none");
	/* Half a pid would be another's. */
	for (size_t i = 0; i < json_array_size(tolerated) && rules.length + 16 < rules.size; i++) {
		unsigned int pid = (unsigned int)json_integer_value(json_array_get(tolerated, i));

		text_separate(&rules, "\n");
		text_add(&rules, "pid:%u", pids_translate(pids, pid));
	}
	return json_text_or_null(buffer);
}

/* Its stand-in, unless the captured process with that pid was already somebody else. */
static struct process_ref root_of(const json_t *claim, const json_t *capture, const json_t *pids)
{
	unsigned int pid = (unsigned int)json_get_count(claim, "pid", INT32_MAX);
	const json_t *ticks = json_object_get(claim, "start_ticks");
	json_t *process;
	size_t i;

	json_array_foreach(json_object_get(capture, "processes"), i, process)
		if (json_get_count(process, "pid", INT32_MAX) == pid &&
		    json_equal(json_object_get(process, "start_ticks"), ticks))
			return process_ref_of((pid_t)pids_stand_in(pids, pid));
	return (struct process_ref){ (pid_t)pids_translate(NULL, pid),
				     json_integer_value(ticks) > 0 };
}

static char *render(json_t *claim, const json_t *capture, const json_t *pids)
{
	scoped_json json_t *json = json_copy(claim);
	struct process_ref root = root_of(claim, capture, pids);
	bool local = json_is_true(json_object_get(claim, "local"));
	char boot_id[BOOT_ID_MAX];

	process_boot_id(boot_id);
	json_extend(&json, { "pid", json_pid(root.pid) },
		    { "start_ticks", json_reading(reading_of(root.start_ticks)) },
		    { "pid_namespace", json_reading(reading_of(process_namespace())) },
		    { "boot_id", json_text(local ? boot_id : "another") },
		    { "tolerates", rules_of(claim, pids) });
	return json_render(json, false);
}

/* The locks are never closed. A lease that draws from another finds them taken already. */
static void lock_gpus(int gpus_fd, const json_t *ids)
{
	for (size_t i = 0; i < json_array_size(ids) && i < GPU_MAX; i++) {
		const char *id = json_string_value(json_array_get(ids, i)) ?: "";
		int fd = strchr(id, '/')
				 ? -1
				 : openat(gpus_fd, id, O_RDONLY | O_CREAT | O_CLOEXEC, 0444);

		if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) < 0)
			close(fd);
	}
}

static int post(int claims_fd, json_t *claim, const json_t *capture, const json_t *pids)
{
	scoped_free char *text = render(claim, capture, pids);
	char name[NAME_MAX];

	text_format(name, "%s.pipe", json_get_text(claim, "id"));

	int pulse_fd = text ? pulse_start(claims_fd, name) : -ENOMEM;

	if (pulse_fd < 0)
		return pulse_fd;
	/* A waiter that can never take its turn must be passed over, as a stopped one is. */
	futimens(pulse_fd, (const struct timespec[2]){ 0 });
	text_format(name, "%s.json", json_get_text(claim, "id"));
	return file_publish(claims_fd, name, text);
}

int claims_post(int dir_fd, const char *path, const json_t *capture, const json_t *pids)
{
	json_t *claims = json_object_get(capture, "claims"), *claim;
	size_t i;

	if (!json_array_size(claims))
		return 0;

	scoped_fd int root_fd = make_shared(dir_fd, path);
	scoped_fd int claims_fd = root_fd < 0 ? root_fd : make_shared(root_fd, "claims");
	scoped_fd int gpus_fd = claims_fd < 0 ? claims_fd : make_shared(root_fd, "gpus");
	int r = gpus_fd < 0 ? gpus_fd : 0;

	json_array_foreach(claims, i, claim) {
		r = r ?: post(claims_fd, claim, capture, pids);
		if (r == 0 && !json_get_count(claim, "share_bytes", INT64_MAX))
			lock_gpus(gpus_fd, json_object_get(claim, "gpus"));
	}
	return r;
}
