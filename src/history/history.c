#include "history/history.h"

#include "base/array.h"
#include "base/file.h"
#include "history/settle.h"
#include "lock/logbook.h"
#include "lock/state.h"

/* A user has one for each number that they go by in containers. It bounds what they can cost us. */
#define FOLDERS_PER_USER 4U

struct author {
	uid_t uid;
	unsigned int folder_count;
};

struct reader {
	struct history *history;
	struct author *authors;
	size_t author_count;
	bool out_of_memory;

	/* Of the folder at hand. */
	uid_t uid;
	bool foreign_uids; /* It was written in a user namespace with other numbers. */
	ino_t previous_inode;
};

static void take_line(struct reader *reader, const char *line, size_t length)
{
	struct history *history = reader->history;
	scoped(entry_clear) struct entry entry = { 0 };
	int r = entry_parse(line, length, &entry);

	history->damaged_lines += r == -EINVAL;
	history->newer_lines += r == -EPROTO;
	reader->out_of_memory |= r == -ENOMEM;
	if (r < 0 || !settle_needs(history, &entry))
		return;

	struct entry *kept = array_push(&history->entries, &history->count);

	reader->out_of_memory |= !kept;
	if (!kept)
		return;
	entry.uid = reader->uid;
	entry.sequence = history->count;
	for (size_t i = 0; reader->foreign_uids && i < entry.intrusion_count; i++)
		entry.intrusions[i].uid = UID_UNKNOWN;
	*kept = entry;
	entry = (struct entry){ 0 };
}

static void read_file(struct reader *reader, int dir_fd, const char *name)
{
	scoped_free char *content = NULL;
	struct stat status;
	size_t length;
	int r = file_read_untrusted_bytes(dir_fd, name, HISTORY_MAX_BYTES + ENTRY_LINE_MAX, &status,
					  &content, &length);

	reader->out_of_memory |= r == -ENOMEM;
	if (r < 0 || !history_is_of(&status, reader->uid)) {
		reader->history->strange_files += r != -ENOENT;
		return;
	}
	if (status.st_ino == reader->previous_inode)
		return;
	reader->previous_inode = status.st_ino;

	for (const char *line = content, *end = content + length, *next; line < end;
	     line = next + 1) {
		next = memchr(line, '\n', (size_t)(end - line)) ?: end;
		/* After a power cut, a file may have zeros where its last lines were. */
		while (line < next && !*line)
			line++;
		if (line < next)
			take_line(reader, line, (size_t)(next - line));
	}
}

static int compare_author(const void *uid, const void *author)
{
	return COMPARE(*(const uid_t *)uid, ((const struct author *)author)->uid);
}

static bool admit(struct reader *reader, uid_t uid)
{
	size_t at;

	if (!array_find(reader->authors, reader->author_count, &uid, compare_author, &at) &&
	    !array_insert(&reader->authors, &reader->author_count, at)) {
		reader->out_of_memory = true;
		return false;
	}
	reader->authors[at].uid = uid;
	return reader->authors[at].folder_count++ < FOLDERS_PER_USER;
}

static void read_folder(struct reader *reader, int history_fd, const char *name)
{
	scoped_fd int fd = openat(history_fd, name, HISTORY_OPEN_FOLDER);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0 || !history_is_of(&status, status.st_uid) ||
	    !admit(reader, status.st_uid)) {
		reader->history->strange_files++;
		return;
	}
	reader->uid = status.st_uid;
	reader->foreign_uids = strtoull(name, NULL, 10) != status.st_uid;
	reader->previous_inode = 0;
	read_file(reader, fd, HISTORY_PREVIOUS);
	read_file(reader, fd, HISTORY_CURRENT);
}

int history_read(struct history *history, struct error *error)
{
	struct state state = state_locate();
	struct reader reader = { .history = history };
	char path[PATH_MAX + sizeof(HISTORY_FOLDER)];

	text_format(path, "%s/" HISTORY_FOLDER, state.path);

	scoped_fd int fd = open(path, HISTORY_OPEN_FOLDER);
	scoped_dir DIR *dir = fd < 0 ? NULL : file_open_dir(fd, ".");

	if (!dir)
		return errno == ENOENT ? 0 : state_fail(&state, error, -errno);
	for (const char *name; !reader.out_of_memory && (name = file_next(dir));)
		read_folder(&reader, fd, name);
	free(reader.authors);
	if (reader.out_of_memory)
		return error_set(error, -ENOMEM, "out of memory; narrow the history with --since");
	settle(history);
	return 0;
}

void history_clear(struct history *history)
{
	while (history->count)
		entry_clear(&history->entries[--history->count]);
	free(take_ptr(&history->entries));
}
