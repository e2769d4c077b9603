#include "metrics/outcomes.h"

#include "base/array.h"
#include "base/file.h"
#include "history/folders.h"
#include "history/totals.h"
#include "lock/logbook.h"

/* How far a file has been read. Its head, which has a lease's id, tells a reused inode. */
struct bookmark {
	uid_t uid;
	ino_t inode;
	char head[64];
	off_t offset;
	bool found; /* In this look. */
};

/*
 * The end of a user's latest run that we have counted. In a file that has no bookmark, as after an
 * edit or a time when it could not be read, only later ones are news.
 */
struct tidemark {
	uid_t uid;
	int64_t before_wall_ns, wall_ns; /* Before this look, and with it. */
};

/* By the history's own sums, in which an intrusion on nested runs counts once. */
static struct outcome_count count_of(struct entry *entry)
{
	struct history alone = { .until_wall_ns = NEVER, .entries = entry, .count = 1 };
	scoped(totals_clear) struct totals totals = totals_by_user(&alone);
	struct outcome_count count = { 0 };

	for (enum verdict verdict = VERDICT_CLEAN; verdict <= VERDICT_DISTURBED; verdict++)
		count.runs[verdict] = strcmp(entry->verdict, verdict_name(verdict)) == 0;
	for (size_t i = 0; i < totals.count; i++)
		count.intrusions += totals.items[i].intrusions_suffered;
	return count;
}

/* Returns whether the lines before it may be news too. All that were @appended are. */
static bool take_line(struct outcomes *outcomes, struct tidemark *tide, bool appended,
		      const char *line, size_t length)
{
	scoped(entry_clear) struct entry entry = { 0 };

	if (entry_parse(line, length, &entry) < 0)
		return true;

	int64_t end_ns = entry.started_wall_ns + entry.ran_ns, now_ns = clock_wall_ns();

	if (!appended && end_ns <= tide->before_wall_ns)
		return false;
	/* One from a clock that was wrong would be recent for ever. */
	if (!*entry.verdict || (!appended && end_ns > now_ns + MINUTE_NS))
		return true;

	struct outcome_count count = count_of(&entry);

	if (appended || end_ns >= outcomes->first_look_wall_ns)
		outcome_count_add(&outcomes->total, &count);
	recent_add(&outcomes->recent, &count, end_ns, now_ns);
	if (end_ns <= now_ns + MINUTE_NS)
		tide->wall_ns = later(tide->wall_ns, end_ns);
	return true;
}

/* From the last whole line backwards, so that old ones are never parsed. */
static int read_news(struct outcomes *outcomes, struct tidemark *tide, struct bookmark *mark,
		     int fd, off_t size)
{
	scoped_free char *text = malloc((size_t)(size - mark->offset));
	ssize_t got = text ? pread(fd, text, (size_t)(size - mark->offset), mark->offset) : -1;
	const char *end = got > 0 ? memrchr(text, '\n', (size_t)got) : NULL;
	bool appended = mark->offset > 0;

	if (!end)
		return got < 0 ? -errno : 0;
	mark->offset += end + 1 - text;
	for (const char *start; end; end = start) {
		start = memrchr(text, '\n', (size_t)(end - text));

		const char *line = start ? start + 1 : text;

		if (!take_line(outcomes, tide, appended, line, (size_t)(end - line)))
			break;
	}
	return 0;
}

static struct bookmark *bookmark_of(struct outcomes *outcomes, int fd, const struct stat *file)
{
	struct bookmark fresh = { .uid = file->st_uid, .inode = file->st_ino }, *mark;

	if (pread(fd, fresh.head, sizeof(fresh.head), 0) < 0)
		return NULL;
	for (size_t i = 0; i < outcomes->bookmark_count; i++) {
		mark = &outcomes->bookmarks[i];
		if (mark->uid == fresh.uid && mark->inode == fresh.inode &&
		    mark->offset <= file->st_size &&
		    memcmp(mark->head, fresh.head, sizeof(fresh.head)) == 0)
			return mark;
	}
	mark = array_push(&outcomes->bookmarks, &outcomes->bookmark_count);
	if (mark)
		*mark = fresh;
	return mark;
}

static struct tidemark *tidemark_of(struct outcomes *outcomes, uid_t uid)
{
	int64_t since_ns = outcomes->first_look_wall_ns - RECENT_MINUTES * MINUTE_NS;

	for (size_t i = 0; i < outcomes->tidemark_count; i++)
		if (outcomes->tidemarks[i].uid == uid)
			return &outcomes->tidemarks[i];

	struct tidemark *tide = array_push(&outcomes->tidemarks, &outcomes->tidemark_count);

	if (tide)
		*tide = (struct tidemark){ uid, since_ns, since_ns };
	return tide;
}

static int follow(struct outcomes *outcomes, const struct folders *folder, const char *name)
{
	struct stat file = { 0 };
	scoped_fd int fd = file_open_untrusted(folder->fd, name, O_RDONLY, S_IFREG, &file);

	if (fd < 0)
		return fd == -ENOENT ? 0 : fd;
	if (!history_is_of(&file, folder->uid) ||
	    file.st_size > HISTORY_MAX_BYTES + (off_t)ENTRY_LINE_MAX)
		return -EINVAL;

	struct tidemark *tide = tidemark_of(outcomes, folder->uid);
	struct bookmark *mark = bookmark_of(outcomes, fd, &file);

	if (!tide || !mark)
		return -ENOMEM;
	mark->found = true;
	return file.st_size > mark->offset ? read_news(outcomes, tide, mark, fd, file.st_size) : 0;
}

static void end_look(struct outcomes *outcomes)
{
	size_t kept = 0;

	for (size_t i = 0; i < outcomes->bookmark_count; i++) {
		if (!outcomes->bookmarks[i].found)
			continue;
		outcomes->bookmarks[kept] = outcomes->bookmarks[i];
		outcomes->bookmarks[kept++].found = false;
	}
	outcomes->bookmark_count = kept;
	for (size_t i = 0; i < outcomes->tidemark_count; i++)
		outcomes->tidemarks[i].before_wall_ns = outcomes->tidemarks[i].wall_ns;
}

int outcomes_look(struct outcomes *outcomes, struct error *error)
{
	scoped(folders_close) struct folders folders = { 0 };
	size_t skipped = 0;

	outcomes->first_look_wall_ns = outcomes->first_look_wall_ns ?: clock_wall_ns();

	int r = folders_open(&folders, error);

	if (r < 0)
		return r;
	/* In this order, a file that is rotated meanwhile is met twice, and not missed. */
	while ((r = folders_next(&folders)) > 0) {
		skipped += follow(outcomes, &folders, HISTORY_CURRENT) < 0;
		skipped += follow(outcomes, &folders, HISTORY_PREVIOUS) < 0;
	}
	outcomes->skipped_files = skipped + folders.strange_count;
	end_look(outcomes);
	return r < 0 ? error_set(error, r, "out of memory") : 0;
}

void outcomes_clear(struct outcomes *outcomes)
{
	free(outcomes->bookmarks);
	free(outcomes->tidemarks);
	*outcomes = (struct outcomes){ 0 };
}
