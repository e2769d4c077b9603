/* A mutex's file: finding or making it, claiming its slots, and removing it after the last user. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "base/error.h"
#include "mutex/format.h"

#define MUTEX_NAME_MAX 200

struct mutex_file {
	char name[sizeof("4294967295.") + MUTEX_NAME_MAX];
	bool all_users;
	int dir_fd, fd;
	dev_t device;
	ino_t inode;
	size_t page_bytes;
	struct mutex_shared *shared; /* The whole file. A child of fork() does not inherit it. */
};

/* @file has to be closed even after a failure. */
int mutex_file_open(struct mutex_file *file, const char *name, bool all_users, struct error *error);

/* For a child of fork(), whose locks on the inherited descriptor would be its parent's. */
int mutex_file_reopen(struct mutex_file *file);

/* The cause and the remedy of a failure of those two. */
const char *mutex_file_explain(int code);

/* Stops counting as a user. The last removes a private file, unless it has a death to tell of. */
void mutex_file_leave(struct mutex_file *file);
void mutex_file_close(struct mutex_file *file);

/* Returns a slot, or -EUSERS. Threads that share @file have to take turns at this. */
int mutex_file_claim(const struct mutex_file *file);
void mutex_file_unclaim(const struct mutex_file *file, unsigned int slot);
bool mutex_file_is_claimed(const struct mutex_file *file, unsigned int slot);

/* Where the page of @slot starts. */
static inline size_t mutex_file_page(const struct mutex_file *file, unsigned int slot)
{
	size_t page_mask = file->page_bytes - 1;

	return ((sizeof(struct mutex_shared) + page_mask) & ~page_mask) + slot * file->page_bytes;
}
