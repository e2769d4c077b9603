#include "base/ini.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/scoped.h"
#include "base/text.h"

/* What comes of pasting from a web page or a word processor. */
static const struct {
	const char *typeset, *plain;
} lookalikes[] = {
	{ "\ufeff", "" },   { "\u200b", "" },  { "\u00a0", " " }, { "\u201c", "\"" },
	{ "\u201d", "\"" }, { "\u2018", "'" }, { "\u2019", "'" },
};

static void make_plain(char *line)
{
	for (size_t i = 0; i < ARRAY_SIZE(lookalikes); i++)
		for (char *at = line; (at = strstr(at, lookalikes[i].typeset));) {
			const char *rest = at + strlen(lookalikes[i].typeset);

			at = mempcpy(at, lookalikes[i].plain, strlen(lookalikes[i].plain));
			memmove(at, rest, strlen(rest) + 1);
		}
}

/* Takes out the comment, and the quotes around a name, a value or an item of a list. */
static int strip(char *line, struct error *error)
{
	char *out = line, before = ' ', quote = '\0';
	bool at_start = true;

	for (const char *at = line; *at; at++) {
		char next = *at;

		if (!quote && strchr("#;", next) && strchr(" \t]\"'", before))
			break;
		if (next == quote)
			quote = '\0';
		else if (!quote && strchr("\"'", next) && at_start)
			quote = next;
		else
			*out++ = next;
		before = next;
		at_start = strchr("=:,", next) || (at_start && strchr(" \t", next));
	}
	*out = '\0';
	return quote ? error_set(error, -EINVAL, "a quote is not closed; add the second %c", quote)
		     : 0;
}

static const char *normalize(char *name)
{
	name = text_trim(name);
	for (char *at = name; *at; at++)
		*at = (char)(*at == '_' ? '-' : tolower((unsigned char)*at));
	return name;
}

/* Returns 1 if the line says something. */
static int parse_line(char *line, struct ini_entry *entry, struct error *error)
{
	make_plain(line);
	if (strip(line, error) < 0)
		return -EINVAL;
	line = text_trim(line);
	entry->key = entry->value = NULL;
	if (!*line)
		return 0;

	if (*line == '[') {
		char *end = strchr(line, ']');

		if (!end || end[1])
			return error_set(
				error, -EINVAL,
				"'%.80s' is not a heading; write [name] on a line of its own",
				line);
		*end = '\0';
		entry->section = normalize(line + 1);
		return 1;
	}

	/* A key may have been copied from a command line. */
	char *value = line + strspn(line, "-");

	entry->key = normalize(strsep(&value, "=:"));
	entry->value = value ? text_trim(value) : NULL;
	if (!*entry->key || strpbrk(entry->key, " \t"))
		return error_set(
			error, -EINVAL,
			"'%.80s' is not a key; write key = value, or start a comment with #",
			entry->key);
	return 1;
}

/* A line ends in LF, CR LF or CR. */
static char *take_line(char **rest)
{
	char *line = *rest, *end = line + strcspn(line, "\r\n");

	*rest = *end ? end + 1 + (end[0] == '\r' && end[1] == '\n') : NULL;
	*end = '\0';
	return line;
}

int ini_parse(char *content, size_t size, const char *name, ini_visitor *visit, void *context,
	      struct error *error)
{
	struct ini_entry entry = { .section = "" };
	struct error detail;

	if (strlen(content) < size)
		return error_set(error, -EILSEQ,
				 "%s holds NUL bytes, as UTF-16 does; save it as UTF-8", name);
	for (char *rest = content; rest;) {
		entry.line++;

		int r = parse_line(take_line(&rest), &entry, &detail);

		if (r > 0)
			r = visit(context, &entry, &detail);
		if (r < 0)
			return error_set(error, r, "%s:%u: %s", name, entry.line, detail.text);
	}
	return 0;
}
