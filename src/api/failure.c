#include "api/failure.h"

#include <gpudibs.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/text.h"

/* Not a thread-local: those of this library must fit the little room that dlopen() finds left. */
static pthread_key_t key;
static bool has_key;

static void make_key(void)
{
	has_key = pthread_key_create(&key, free) == 0;
}

static struct error *own_error(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, make_key);
	return has_key ? pthread_getspecific(key) : NULL;
}

void failure_record(const char *text)
{
	struct error *error = own_error();

	if (!error && has_key) {
		error = malloc(sizeof(*error));
		if (error && pthread_setspecific(key, error) != 0) {
			free(error);
			return;
		}
	}
	if (error)
		text_set(error->text, text);
}

const char *gpudibs_last_error(void)
{
	const struct error *error = own_error();

	return error ? error->text : "";
}

const char *gpudibs_version(void)
{
	return GPUDIBS_VERSION;
}
