#include "lock/config.h"

#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "base/spelling.h"
#include "gpu/backend.h"

#define CONFIG_MAX_BYTES ((size_t)256 * 1024)

struct filter {
	const struct config_file *file;
	const char *section;
	ini_visitor *visit;
	void *context;
};

static const char *root(void)
{
	char etc[PATH_MAX];

	text_format(etc, "%s/etc/", backend_sysroot());
	return *backend_sysroot() && access(etc, F_OK) == 0 ? backend_sysroot() : "";
}

struct config_file config_of_system(void)
{
	struct config_file file = { .of_system = true };

	text_format(file.path, "%s" CONFIG_SYSTEM_PATH, root());
	return file;
}

struct config_file config_of_user(void)
{
	const char *xdg = secure_getenv("XDG_CONFIG_HOME") ?: "";
	const char *home = secure_getenv("HOME") ?: "";
	struct config_file file = { 0 };

	if (*xdg == '/')
		text_format(file.path, "%s%s/gpudibs/config", root(), xdg);
	else if (*home == '/')
		text_format(file.path, "%s%s/.config/gpudibs/config", root(), home);
	return file;
}

static int check_heading(const struct config_file *file, const char *section, struct error *error)
{
	struct guess guess = { 0 };

	if (strcmp(section, "limits") == 0 && !file->of_system)
		return error_set(
			error, -EINVAL,
			"[limits] binds every user, so it is read only from " CONFIG_SYSTEM_PATH
			"; have the administrator move it there");
	if (strcmp(section, "limits") == 0 || strcmp(section, "run") == 0)
		return 0;

	spelling_consider(&guess, section, "run");
	spelling_consider(&guess, section, "limits");
	if (guess.word)
		return error_set(error, -EINVAL, "unknown section [%.80s]; did you mean [%s]?",
				 section, guess.word);
	return error_set(error, -EINVAL, "unknown section [%.80s]; use [run]%s", section,
			 file->of_system ? " or [limits]" : "");
}

static int sift(void *context, const struct ini_entry *entry, struct error *error)
{
	const struct filter *filter = context;

	if (!entry->key)
		return check_heading(filter->file, entry->section, error);
	if (!*entry->section)
		return error_set(error, -EINVAL,
				 "%.80s is in no section; put a line with [run]%s above it",
				 entry->key, filter->file->of_system ? " or [limits]" : "");
	if (strcmp(entry->section, filter->section) != 0)
		return 0;
	return filter->visit(filter->context, entry, error);
}

/* Under sudo, or in a container, HOME may be somebody else's, and closed to us. */
static bool is_absent(const struct config_file *file, int code)
{
	return code == ENOENT || code == ENOTDIR || (code == EACCES && !file->of_system);
}

int config_read(const struct config_file *file, const char *section, ini_visitor *visit,
		void *context, struct error *error)
{
	struct stat status;

	if (stat(file->path, &status) < 0)
		return is_absent(file, errno)
			       ? 0
			       : error_set(error, -errno, "cannot read %.512s: %m", file->path);
	/* A link to /dev/null is a usual way to turn a file off. */
	if (S_ISCHR(status.st_mode))
		return 0;
	if (!S_ISREG(status.st_mode) || (size_t)status.st_size > CONFIG_MAX_BYTES)
		return error_set(error, -EINVAL,
				 "%.512s is not a file of up to 256 KiB; replace or remove it",
				 file->path);

	size_t size = (size_t)status.st_size + 1;
	scoped_free char *content = malloc(size);
	ssize_t length = content ? file_read(AT_FDCWD, file->path, content, size) : -ENOMEM;

	if (length < 0)
		return error_set(error, (int)length, "cannot read %.512s: %s%s", file->path,
				 strerror((int)-length),
				 length == -EACCES ? "; have its owner run chmod a+r on it" : "");
	return ini_parse(content, (size_t)length, file->path, sift,
			 &(struct filter){ file, section, visit, context }, error)
		       ?: 1;
}
