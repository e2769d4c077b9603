#include "shm/estate.h"

#include <limits.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

#include "base/scoped.h"
#include "base/text.h"
#include "proc/holdings.h"
#include "shm/owned_file.h"

#define BLOCK_ASSETS 200

enum standing {
	DORMANT,
	IN_FORCE,
	SETTLED, /* A handler has it, so it is never reused, and its record is never unmapped. */
};

struct asset {
	atomic_int standing;
	struct estate *estate;
	struct asset *next; /* Among the spare ones, or among those that were added by name. */
	_Atomic(struct owned_record *) record;
	uint64_t title;
	char path[sizeof(SHM_PATH "/") + NAME_MAX];
};

/* Never freed or moved, so a handler can walk them with no lock. */
struct block {
	struct block *next;
	struct asset assets[BLOCK_ASSETS];
};

struct estate {
	pid_t pid;
	_Atomic(struct block *) blocks;
	pthread_mutex_t lock; /* For the lists below, and for adding a block. */
	struct asset *spare, *named;
};

/* A handler can find nothing but by a global. */
static _Atomic(struct estate *) latest;

static void *map_zeros(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	return memory == MAP_FAILED ? NULL : memory;
}

static bool is_own(const struct estate *estate)
{
	return estate && estate->pid == getpid();
}

/* A child makes a new one, and so never meets a lock that some other thread had at the fork. */
static struct estate *own_estate(void)
{
	struct estate *found = latest;

	if (is_own(found))
		return found;

	struct estate *made = map_zeros(sizeof(*made));

	if (!made)
		return NULL;
	/* For a descendant that has our pid, in a namespace of its own or after our death. */
	(void)madvise(made, sizeof(*made), MADV_WIPEONFORK);
	made->pid = getpid();
	pthread_mutex_init(&made->lock, NULL);
	if (atomic_compare_exchange_strong(&latest, &found, made))
		return made;
	munmap(made, sizeof(*made));
	return found;
}

static void push(struct asset **list, struct asset *asset)
{
	asset->next = *list;
	*list = asset;
}

static struct asset *take_spare(struct estate *estate, const char *name)
{
	struct block *block = estate->spare ? NULL : map_zeros(sizeof(*block));

	if (block) {
		for (size_t i = 0; i < BLOCK_ASSETS; i++)
			push(&estate->spare, &block->assets[i]);
		block->next = estate->blocks;
		estate->blocks = block;
	}

	struct asset *asset = estate->spare;

	if (!asset)
		return NULL;
	estate->spare = asset->next;
	asset->estate = estate;
	asset->record = NULL;
	text_format(asset->path, SHM_PATH "/%s", name);
	return asset;
}

static bool change(struct asset *asset, int from, int to)
{
	return atomic_compare_exchange_strong(&asset->standing, &from, to);
}

/* Returns whether it can be used again. */
static bool withdraw(struct asset *asset)
{
	return change(asset, IN_FORCE, DORMANT) || asset->standing == DORMANT;
}

struct asset *estate_reserve(const char *name)
{
	struct estate *estate = own_estate();

	if (!estate)
		return NULL;
	pthread_mutex_lock(&estate->lock);

	struct asset *asset = take_spare(estate, name);

	pthread_mutex_unlock(&estate->lock);
	return asset;
}

void estate_confirm(struct asset *asset, struct owned_record *record, uint64_t title)
{
	asset->title = title;
	asset->record = record;
	(void)change(asset, DORMANT, IN_FORCE);
}

bool estate_has(const struct asset *asset)
{
	return asset && asset->estate == latest && is_own(asset->estate);
}

struct owned_record *estate_record(const struct asset *asset, uint64_t *ret_title)
{
	*ret_title = asset->title;
	return asset->record;
}

void estate_unlink(const struct asset *asset)
{
	struct owned_record *record = asset->record;

	/* It is void already if a handler has interrupted this very function. */
	if (!record || owned_retitle(record, asset->title, TITLE_VOID) ||
	    record->title == TITLE_VOID)
		unlink(asset->path);
}

void estate_drop(struct asset **asset_ptr)
{
	struct asset *asset = take_ptr(asset_ptr);

	if (!estate_has(asset) || !withdraw(asset))
		return;

	struct estate *estate = asset->estate;

	owned_unmap_record(asset->record);
	pthread_mutex_lock(&estate->lock);
	push(&estate->spare, asset);
	pthread_mutex_unlock(&estate->lock);
}

/* The link that leads to it, or the one that ends the list. */
static struct asset **find_named(struct estate *estate, const char *name)
{
	struct asset **link = &estate->named;

	while (*link && strcmp((*link)->path + strlen(SHM_PATH "/"), name) != 0)
		link = &(*link)->next;
	return link;
}

int estate_add_name(const char *name)
{
	struct estate *estate = own_estate();

	if (!estate)
		return -ENOMEM;
	pthread_mutex_lock(&estate->lock);

	struct asset *asset = *find_named(estate, name);

	if (!asset && (asset = take_spare(estate, name))) {
		push(&estate->named, asset);
		estate_confirm(asset, NULL, 0);
	}
	pthread_mutex_unlock(&estate->lock);
	return asset ? 0 : -ENOMEM;
}

int estate_remove_name(const char *name)
{
	struct estate *estate = latest;

	if (!is_own(estate))
		return -ENOENT;
	pthread_mutex_lock(&estate->lock);

	struct asset **link = find_named(estate, name), *asset = *link;

	if (asset)
		*link = asset->next;
	pthread_mutex_unlock(&estate->lock);

	int r = asset ? 0 : -ENOENT;

	estate_drop(&asset);
	return r;
}

void estate_settle(void)
{
	struct estate *estate = latest;

	for (struct block *block = is_own(estate) ? estate->blocks : NULL; block;
	     block = block->next) {
		for (struct asset *asset = block->assets; asset < block->assets + BLOCK_ASSETS;
		     asset++)
			if (change(asset, IN_FORCE, SETTLED))
				estate_unlink(asset);
	}
}
