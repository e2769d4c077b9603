#include "proc/holdings.h"

#include <fcntl.h>
#include <sys/sysmacros.h>

#include "base/array.h"
#include "base/file.h"
#include "base/scoped.h"
#include "base/text.h"
#include "proc/vitals.h"

int mapping_parse(char *line, struct mapping *ret)
{
	char *fields[5], *end;

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		fields[i] = strsep(&line, " ");
	if (!fields[4] || !strchr(fields[0], '-') || !strchr(fields[3], ':'))
		return -EINVAL;

	unsigned int major = (unsigned int)strtoul(fields[3], &end, 16);

	*ret = (struct mapping){
		.start = strtoull(fields[0], NULL, 16),
		.end = strtoull(strchr(fields[0], '-') + 1, NULL, 16),
		.device = makedev(major, (unsigned int)strtoul(end + 1, NULL, 16)),
		.inode = strtoull(fields[4], NULL, 10),
		.path = line ? text_trim(line) : "",
	};
	return 0;
}

void mappings_walk(pid_t pid, bool (*visit)(const struct mapping *mapping, void *data), void *data)
{
	scoped_free char *line = NULL;
	struct mapping mapping;
	size_t size = 0;
	char path[64];

	text_format(path, "/proc/%d/maps", pid);

	scoped_file FILE *maps = fopen(path, "re");

	while (maps && getline(&line, &size, maps) > 0)
		if (mapping_parse(line, &mapping) == 0 && !visit(&mapping, data))
			return;
}

struct search {
	dev_t device;
	struct holdings found;
};

static int compare_inode(const void *key, const void *item)
{
	ino_t a = *(const ino_t *)key, b = ((const struct holding *)item)->inode;

	return (a > b) - (a < b);
}

static void add(struct holdings *holdings, struct holding holding)
{
	size_t at;

	if (!array_find(holdings->items, holdings->count, &holding.inode, compare_inode, &at) &&
	    array_insert(&holdings->items, &holdings->count, at))
		holdings->items[at] = holding;
}

static void add_open_files(pid_t pid, struct search *search)
{
	char path[64];
	uint64_t fd;

	text_format(path, "/proc/%d/fd", pid);

	scoped_dir DIR *dir = file_open_dir(AT_FDCWD, path);

	for (const char *entry; dir && (entry = file_next_numbered(dir, &fd));) {
		char start[sizeof(SHM_PATH "/")] = "";
		struct stat status;

		/* By name first, since stat() would hang on a file of a dead network mount. */
		if (readlinkat(dirfd(dir), entry, start, sizeof(start) - 1) < 0 ||
		    strcmp(start, SHM_PATH "/") != 0 ||
		    fstatat(dirfd(dir), entry, &status, 0) < 0 || status.st_dev != search->device ||
		    !S_ISREG(status.st_mode))
			continue;

		uint64_t bytes = file_allocated_bytes(&status);

		add(&search->found,
		    (struct holding){ status.st_ino, !status.st_nlink, bytes,
				      minus_or_zero((uint64_t)status.st_size, bytes) });
	}
}

static bool add_mapping(const struct mapping *mapping, void *data)
{
	struct search *search = data;

	if (mapping->device == search->device && mapping->inode)
		add(&search->found,
		    (struct holding){ mapping->inode, strstr(mapping->path, " (deleted)"),
				      mapping->end - mapping->start, 0 });
	return true;
}

void holdings_read(pid_t pid, dev_t device, struct holdings *ret)
{
	struct search search = { .device = device };

	/* In this order a file is not missed as it goes from being open to being mapped. */
	add_open_files(pid, &search);
	if (!vitals_is_blocked(pid))
		mappings_walk(pid, add_mapping, &search);
	*ret = search.found;
}

bool holdings_include(const struct holdings *holdings, ino_t inode)
{
	size_t at;

	return array_find(holdings->items, holdings->count, &inode, compare_inode, &at);
}

void holdings_clear(struct holdings *holdings)
{
	free(holdings->items);
	*holdings = (struct holdings){ 0 };
}
