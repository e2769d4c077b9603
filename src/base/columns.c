#include "base/columns.h"

#include <locale.h>
#include <string.h>
#include <wchar.h>

#define INERT_BYTES 4096
#define CUT_MARK "..."

static bool is_ascii(const char *string)
{
	while (*string && !(*string & 0x80))
		string++;
	return !*string;
}

/* Where the C library does not know, too wide is the safer guess. */
static size_t width_of(const char *character, size_t length)
{
	wchar_t code;

	if (length == 1)
		return 1;

	int width =
		mbrtowc(&code, character, length, &(mbstate_t){ 0 }) == length ? wcwidth(code) : -1;

	return width >= 0 ? (size_t)width : length > 2 ? 2 : 1;
}

/* The length of the longest start of @inert that fits @columns. */
static size_t measure(const char *inert, size_t columns, size_t *ret_width)
{
	locale_t utf8 = is_ascii(inert) ? NULL : newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
	locale_t before = uselocale(utf8);
	size_t at = 0, width = 0;

	while (inert[at]) {
		size_t length = text_character_length(inert + at) ?: 1;
		size_t more = width_of(inert + at, length);

		if (more > columns - width)
			break;
		width += more;
		at += length;
	}
	uselocale(before);
	if (utf8)
		freelocale(utf8);
	*ret_width = width;
	return at;
}

size_t columns_of(const char *inert)
{
	size_t width;

	(void)measure(inert, (size_t)-1, &width);
	return width;
}

size_t columns_fit(const char *inert, size_t columns)
{
	return measure(inert, columns, &(size_t){ 0 });
}

size_t text_add_fitted(struct text *text, const char *string, size_t columns)
{
	char buffer[INERT_BYTES];
	struct text inert = TEXT(buffer);
	size_t width;

	text_add_inert(&inert, string);

	size_t length = measure(buffer, columns, &width);
	const char *mark = buffer[length] && columns > strlen(CUT_MARK) ? CUT_MARK : "";

	if (*mark)
		length = measure(buffer, columns - strlen(mark), &width);
	text_add(text, "%.*s%s", (int)length, buffer, mark);
	return width + strlen(mark);
}

void text_add_padded(struct text *text, const char *string, size_t columns)
{
	size_t width = text_add_fitted(text, string, columns);

	text_add(text, "%*s", (int)(columns - width), "");
}
