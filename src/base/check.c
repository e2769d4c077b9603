#include "base/check.h"

#include <stdarg.h>

#include "base/array.h"
#include "base/text.h"

#define CHECKS_SCHEMA 1

void checks_clear(struct checks *checks)
{
	free(take_ptr(&checks->items));
	checks->count = 0;
}

void checks_add(struct checks *checks, const char *name, enum check_result result,
		const char *remedy, const char *format, ...)
{
	struct check *check = array_push(&checks->items, &checks->count);
	va_list args;

	checks->incomplete |= !check;
	if (!check)
		return;
	check->result = result;
	text_set(check->name, name);
	text_set(check->remedy, remedy ?: "");
	va_start(args, format);
	vsnprintf(check->detail, sizeof(check->detail), format, args);
	va_end(args);
	if (checks->tell)
		checks->tell(check);
}

size_t checks_count(const struct checks *checks, enum check_result result)
{
	size_t count = 0;

	for (size_t i = 0; i < checks->count; i++)
		count += checks->items[i].result == result;
	return count;
}

const char *check_result_name(enum check_result result)
{
	static const char *const names[] = { "pass", "warn", "fail", "skip" };

	return names[result];
}

json_t *checks_to_json(const struct checks *checks)
{
	json_t *list = checks->incomplete ? NULL : json_array();

	for (size_t i = 0; i < checks->count; i++) {
		const struct check *check = &checks->items[i];

		json_push(&list,
			  json_members({ "name", json_text(check->name) },
				       { "result", json_string(check_result_name(check->result)) },
				       { "detail", json_text(check->detail) },
				       { "remedy", json_text_or_null(check->remedy) }));
	}
	return json_members({ "schema", json_integer(CHECKS_SCHEMA) }, { "checks", list });
}
