/* The files that our user has made in a /dev/shm since some moment, and which are the job's. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>

#define SEGMENTS_MAX 65536

enum tie {
	TIE_NONE,
	TIE_FOREIGN, /* Its name has the pid of a process outside the job. */
	TIE_NAME,    /* Its name has the pid of a process of the job. */
	TIE_SIGHT,   /* A process of the job was seen to have it open or mapped. */
};

struct segment {
	char *name;
	ino_t inode;
	off_t size_bytes; /* At the last look. */
	bool judged;
	bool maker_unheard; /* The pid in its name was nobody's, and news of the job may lag. */
	enum tie tie;
};

struct segments {
	int dir_fd;
	dev_t device;
	ino_t *old_inodes; /* Sorted. */
	size_t old_count;
	struct segment *items; /* By name. */
	size_t count;
	bool overflowed;
	unsigned int changes; /* To those that are the job's. */
};

#define SEGMENTS_CLOSED ((struct segments){ .dir_fd = -1 })

/* Takes over @dir_fd. Fails unless it is a tmpfs, which never gives an inode to a second file. */
int segments_open(struct segments *segments, int dir_fd);
void segments_close(struct segments *segments);

/* Whatever is there now, but for those that are listed, will never be listed. */
int segments_draw_line(struct segments *segments);

static inline bool segment_is_tied(const struct segment *segment)
{
	return segment->tie >= TIE_NAME;
}

void segments_tie(struct segments *segments, struct segment *segment, enum tie tie);

/*
 * Brings the entry for @name up to date. Returns it, or NULL if there is to be none. @ret_status
 * is zeroed if there is no such file. @name must not be an entry's own string.
 */
struct segment *segments_look_at(struct segments *segments, const char *name,
				 struct stat *ret_status);
