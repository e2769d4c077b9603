#include "cli/exports.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "gpu/mask.h"

/* Between single quotes fish heeds a backslash and the others do not, so those stand outside. */
static void print_quoted(const char *value)
{
	putchar('\'');
	for (; *value; value++)
		printf(*value == '\'' || *value == '\\' ? "'\\%c'" : "%c", *value);
	putchar('\'');
}

/* The semicolons are for an eval with no quotes, which joins the lines. */
void exports_print(const struct variables *variables)
{
	for (size_t i = 0; i < variables->count; i++) {
		const char *entry = variables->entries[i], *equals = strchr(entry, '=');

		if (equals) {
			printf("export %.*s=", (int)(equals - entry), entry);
			print_quoted(equals + 1);
			puts(";");
		} else if (getenv(entry)) {
			/* Fish has no unset, and to the others set -e means something else. */
			printf("command -v unset >/dev/null && unset %s || set -e %s;\n", entry,
			       entry);
		}
	}
}

json_t *exports_to_json(const struct variables *variables)
{
	json_t *json = json_object();

	for (size_t i = 0; i < variables->count; i++) {
		const char *entry = variables->entries[i], *equals = strchrnul(entry, '=');
		char name[64];

		text_format(name, "%.*s", (int)(equals - entry), entry);
		json_put(&json, name, *equals ? json_text(equals + 1) : json_null());
	}
	return json;
}

void exports_sign(struct variables *variables, const char *name)
{
	char record[2 * MASK_TEXT_MAX];
	struct text text = TEXT(record);

	for (size_t i = 0; i < variables->count; i++)
		if (strchr(variables->entries[i], '='))
			text_add(&text, "%s%s", text.length ? " " : "", variables->entries[i]);
	variables_set(variables, name, record);
}

bool exports_are_intact(const char *name)
{
	scoped_free char *record = strdup(getenv(name) ?: "");

	for (char *rest = record; rest;) {
		char *value = strsep(&rest, " ");
		const char *now = getenv(strsep(&value, "="));

		if (!value || !now || strcmp(now, value) != 0)
			return false;
	}
	return record;
}
