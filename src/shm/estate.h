/* The names in /dev/shm that are to go when this process does. A child of fork() has none. */
#pragma once

#include "shm/owned_format.h"

struct asset;

/* Makes an entry that is not yet in force. NULL if there is no memory. */
struct asset *estate_reserve(const char *name);

/* Puts it in force: while @record has @title, or with no @record whatever happens. */
void estate_confirm(struct asset *asset, struct owned_record *record, uint64_t title);

/* Whether it is of this process, and not of an ancestor. Accepts NULL. */
bool estate_has(const struct asset *asset);

/* Gives the record, which stays mapped until the entry is dropped. */
struct owned_record *estate_record(const struct asset *asset, uint64_t *ret_title);

/* Unlinks the name, if it is in force. */
void estate_unlink(const struct asset *asset);
void estate_drop(struct asset **asset);

/* For segments with no record. A name counts once, however often it is added. */
int estate_add_name(const char *name);
int estate_remove_name(const char *name);

/* Unlinks all that are in force. Async-signal-safe, and only for a process that is about to die. */
void estate_settle(void);
