/* The file of an owned segment: its record, its owner's lock, and the proof of that one's death. */
#pragma once

#include <stddef.h>

#include "shm/owned_heir.h"

struct owned_file {
	int fd;
	struct owned_record *record; /* A mapping, which no child of fork() gets. */
};

#define OWNED_FILE_CLOSED ((struct owned_file){ .fd = -1 })

bool owned_is_name(const char *name);

/* Where the record lies. */
uint64_t owned_record_offset(uint64_t size_bytes);

/*
 * Fails with EINPROGRESS if its maker has not finished it, with EPROTONOSUPPORT if it is of another
 * version, and with EBADMSG if it is damaged. @file is to be closed in any case.
 */
int owned_file_open(struct owned_file *file, int dir_fd, const char *name);
void owned_file_close(struct owned_file *file);

int owned_file_map_record(struct owned_file *file, uint64_t offset);
void owned_unmap_record(struct owned_record *record);

/*
 * Takes the lock that goes with @title. It belongs to the open file, which the record's mapping
 * keeps open: it needs no descriptor, and the kernel drops it when the process ends. Forks have
 * to be held until the descriptor is closed, or a child would keep the lock.
 */
int owned_file_lock(const struct owned_file *file, uint64_t title);

enum tenure owned_file_judge(const struct owned_file *file, uint64_t title);

/* For one that is unfinished. If its maker is dead, or has yet to lock it, that one is shut out. */
bool owned_file_seize(const struct owned_file *file);
