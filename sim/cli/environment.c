#include "cli/environment.h"

#include <libgen.h>
#include <string.h>

#include "base/text.h"
#include "machine/node.h"
#include "machine/state.h"

#define LIBRARY "libnvidia-ml.so.1"
#define RUNTIME_DIR "runtime" /* Beside the directories of the drivers. */

/* The newest build of the library that is no newer than @version, or 0. */
static unsigned long choose_release(const char *version)
{
	static const unsigned long releases[] = { NVML_RELEASES };
	char *end;
	unsigned long major = strtoul(version, &end, 10);
	unsigned long minor = *end == '.' ? strtoul(end + 1, NULL, 10) : 999;
	unsigned long chosen = 0;

	if (version[strspn(version, "0123456789.")] || major > 999 || minor > 999 ||
	    strlen(version) >= sizeof(((struct machine *)NULL)->driver_version))
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(releases); i++)
		if (releases[i] <= major * 1000 + minor)
			chosen = releases[i];
	return chosen;
}

int installation_find(const char *driver_version, struct installation *ret, struct error *error)
{
	unsigned long release = choose_release(driver_version);
	char path[PATH_MAX];

	if (!release)
		return error_set(
			error, -EINVAL,
			"--driver needs a version from 440 on, such as 535.54.03, not '%s'",
			driver_version);
	if (!realpath("/proc/self/exe", ret->program))
		return error_set(error, -errno,
				 "cannot find my own program: %m; is /proc mounted?");

	text_format(path, "%.*s/" NVML_DIR_FROM_BIN "/%lu/" LIBRARY,
		    (int)(strrchr(ret->program, '/') - ret->program), ret->program, release);
	if (!realpath(path, ret->library_dir))
		return error_set(error, -errno, "cannot find %s: %m; install gpudibs again", path);
	*strrchr(ret->library_dir, '/') = '\0';
	return 0;
}

static int set_joined(const char *name, const char *first, const char *separator, const char *rest)
{
	char *value;

	if (asprintf(&value, "%s%s%s", first, *rest ? separator : "", rest) < 0)
		return -ENOMEM;

	int r = setenv(name, value, 1) < 0 ? -errno : 0;

	free(value);
	return r;
}

static int prepend(const char *name, const char *directory, const char *fallback)
{
	return set_joined(name, directory, ":", getenv(name) ?: fallback);
}

/* Whether a search of PATH for our name leads to @program. */
static bool is_on_path(const char *program)
{
	char candidate[PATH_MAX], resolved[PATH_MAX];

	for (const char *rest = getenv("PATH") ?: ""; *rest; rest += *rest == ':') {
		int length = (int)strcspn(rest, ":");

		text_format(candidate, "%.*s/gpudibs-sim", length, rest);
		if (*rest == '/' && access(candidate, X_OK) == 0)
			return realpath(candidate, resolved) && strcmp(resolved, program) == 0;
		rest += length;
	}
	return false;
}

/* Masks and leases speak of the GPUs outside. */
static void forget_other_gpus(void)
{
	static const char *const prefixes[] = {
		"CUDA_VISIBLE_DEVICES=",   "CUDA_DEVICE_ORDER=",
		"NVIDIA_VISIBLE_DEVICES=", "ROCR_VISIBLE_DEVICES=",
		"HIP_VISIBLE_DEVICES=",	   "GPU_DEVICE_ORDINAL=",
		"ZE_AFFINITY_MASK=",	   "ZE_ENABLE_PCI_ID_DEVICE_ORDER=",
		"GPUDIBS_LEASE_",
	};
	char **kept = environ;

	for (char **entry = environ; entry && *entry; entry++) {
		bool stale = false;

		for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
			stale = stale || text_after(*entry, prefixes[i]);
		if (!stale)
			*kept++ = *entry;
	}
	if (kept)
		*kept = NULL;
}

int environment_enter(const struct installation *installation, const char *directory)
{
	const char *library_dir = installation->library_dir;
	char program[PATH_MAX], runtimes[PATH_MAX];

	text_set(program, installation->program);
	text_format(runtimes, "%.*s/" RUNTIME_DIR, (int)(strrchr(library_dir, '/') - library_dir),
		    library_dir);
	forget_other_gpus();

	int r = set_joined(SIM_VARIABLE, directory, "", "");

	r = r ?: set_joined("GPUDIBS_SYSROOT", directory, "/", SYSROOT);
	r = r ?: set_joined("GPUDIBS_DIR", directory, "/", SHARED_DIR "/gpudibs");
	r = r ?: prepend("LD_LIBRARY_PATH", runtimes, "");
	r = r ?: prepend("LD_LIBRARY_PATH", installation->library_dir, "");
	/* Moving /usr/bin to the front for nothing would hide the user's own python, say. */
	if (r < 0 || is_on_path(program))
		return r;
	return prepend("PATH", dirname(program), "/usr/local/bin:/usr/bin:/bin");
}
