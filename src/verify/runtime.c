#include "verify/runtime.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>

#include "base/scoped.h"
#include "gpu/backend.h"

const struct runtime *runtime_of(unsigned int vendor)
{
	static const struct runtime *const runtimes[] = { &cuda_runtime, &hip_runtime };

	for (size_t i = 0; i < ARRAY_SIZE(runtimes); i++)
		if (strcmp(runtimes[i]->vendor, backends[vendor]->name) == 0)
			return runtimes[i];
	return NULL;
}

void *runtime_find(struct runtime_library *library, const char *symbol, bool needed)
{
	void *function = dlsym(library->handle, symbol);

	if (!function && needed)
		library->missing = symbol;
	return function;
}

/* With no @home, on the loader's path. A file that is there and does not load leaves an @error. */
static void *open_in(const struct runtime *runtime, const char *home, struct error *error)
{
	char path[PATH_MAX];

	for (const char *const *soname = runtime->sonames; *soname; soname++) {
		text_format(path, "%s%s%s", home ?: "", home ? "/lib/" : "", *soname);

		void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);

		if (handle)
			return handle;

		const char *why = dlerror() ?: "";

		if (!*error->text && !(text_after(why, path) && strstr(why, strerror(ENOENT))))
			error_format(error, "cannot load %s: %s", path, why);
	}
	return NULL;
}

static void *open_anywhere(const struct runtime *runtime, struct error *error)
{
	const char *named = runtime->home ? getenv(runtime->home_variable) : NULL;
	void *handle = open_in(runtime, NULL, error);

	if (!handle && named && *named)
		handle = open_in(runtime, named, error);
	if (!handle && runtime->home)
		handle = open_in(runtime, runtime->home, error);
	return handle;
}

static int say_not_found(const struct runtime *runtime, struct error *error)
{
	struct text text = TEXT(error->text);
	const char *soname = runtime->sonames[0];

	text_add(&text, "there is no %.*s on the loader's path",
		 (int)(runtime->sonames[1] ? strcspn(soname, ".") : strlen(soname)), soname);
	if (runtime->home)
		text_add(&text, ", in $%s/lib or in %s/lib", runtime->home_variable, runtime->home);
	return -ENOENT;
}

int runtime_load(const struct runtime *runtime, struct runtime_library *library,
		 char ret_path[PATH_MAX], struct error *error)
{
	struct link_map *map;

	error->text[0] = '\0';
	text_copy(library->call, CALL_NAME_MAX, "dlopen");
	library->handle = open_anywhere(runtime, error);
	if (!library->handle)
		return *error->text ? -ELIBBAD : say_not_found(runtime, error);

	bool located = dlinfo(library->handle, RTLD_DI_LINKMAP, (void *)&map) == 0;

	text_copy(ret_path, PATH_MAX, located ? map->l_name : runtime->sonames[0]);
	runtime->bind(library);
	if (library->missing)
		return error_set(error, -ELIBBAD, "%s has no %s", ret_path, library->missing);
	return 0;
}
