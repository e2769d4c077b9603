#include "job/filed.h"

#include <string.h>

#define BYTES_MAX (64 * MIB)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static int read_whole(const char *path, char **ret)
{
	scoped_file FILE *opened = strcmp(path, "-") == 0 ? NULL : fopen(path, "re");
	FILE *file = strcmp(path, "-") == 0 ? stdin : opened;
	scoped_free char *content = file ? malloc(BYTES_MAX) : NULL;

	if (!content)
		return -errno;

	size_t length = fread(content, 1, BYTES_MAX, file);

	if (ferror(file))
		return -errno;
	if (length == BYTES_MAX)
		return -EFBIG;
	content[length] = '\0';
	*ret = take_ptr(&content);
	return 0;
}

static const char *mistaken_for(const json_t *json)
{
	if (json_object_get(json, "kind"))
		return "it holds the lines of --events";
	if (json_object_get(json, "queue"))
		return "it is the output of gpudibs status";
	return json_object_get(json, "schema") && json_object_get(json, "verdict") &&
			       json_object_get(json, "exit")
		       ? NULL
		       : "it is some other JSON";
}

int filed_read(const char *path, struct error *error, json_t **ret)
{
	scoped_free char *content = NULL;
	int r = read_whole(path, &content);
	json_error_t flaw;

	if (!content)
		return error_set(error, r ?: -EIO,
				 "cannot read '%.512s': %s; name a file that --report wrote", path,
				 strerror(-r));

	const char *text = text_after(content, BYTE_ORDER_MARK) ?: content;
	scoped_json json_t *json = json_loads(text, JSON_DISABLE_EOF_CHECK, &flaw);
	const char *rest = text + flaw.position;
	char why[sizeof(flaw.text) + 64] = "";

	if (!json && !text[strspn(text, " \t\r\n")])
		text_set(why, "it is empty");
	else if (!json)
		text_format(why, "line %d: %s", flaw.line, flaw.text);
	else if (mistaken_for(json))
		text_set(why, mistaken_for(json));
	else if (rest[strspn(rest, " \t\r\n")])
		text_set(why, "more follows the first report, and each needs a file of its own");
	if (*why)
		return error_set(error, -EBADMSG,
				 "'%.512s' is not a report (%s); name a file that --report wrote",
				 path, why);
	*ret = take_ptr(&json);
	return 0;
}

enum verdict filed_verdict(const json_t *report)
{
	if (json_is_null(json_object_get(report, "verdict")))
		return VERDICT_NONE;
	for (enum verdict verdict = VERDICT_CLEAN; verdict <= VERDICT_DISTURBED; verdict++)
		if (strcmp(json_get_text(report, "verdict"), verdict_name(verdict)) == 0)
			return verdict;
	return VERDICT_UNVERIFIED;
}

enum verdict verdict_join(enum verdict a, enum verdict b)
{
	enum verdict worse = a > b ? a : b;

	return a != b && worse == VERDICT_CLEAN ? VERDICT_UNVERIFIED : worse;
}
