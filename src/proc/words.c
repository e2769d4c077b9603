#include "proc/words.h"

#include <stdbool.h>
#include <string.h>

#include "base/scoped.h"

#define BLANKS " \t\r"
#define OPERATORS ";&|()`\n"

/* A word for which there is no memory is lost, and with it no more than a guess. */
static void add(struct words *words, const char *word)
{
	char **items = reallocarray(words->items, words->count + 2, sizeof(*items));

	if (!items)
		return;
	words->items = items;
	items[words->count] = strdup(word);
	words->count += items[words->count] != NULL;
	items[words->count] = NULL;
}

/* Returns where the word ends. */
static const char *unquote(const char *at, char *word)
{
	for (char quote = 0; *at && (quote || !strchr(BLANKS OPERATORS, *at)); at++) {
		if (*at == '\\' && quote != '\'' && at[1]) {
			if (*++at != '\n')
				*word++ = *at;
		} else if (*at == quote) {
			quote = 0;
		} else if (!quote && (*at == '\'' || *at == '"')) {
			quote = *at;
		} else {
			*word++ = *at;
		}
	}
	*word = '\0';
	return at;
}

void words_add_script(struct words *words, const char *script)
{
	scoped_free char *word = malloc(strlen(script) + 1);

	for (const char *at = script; word && *(at += strspn(at, BLANKS));) {
		if (*at == '#') {
			at = strchrnul(at, '\n');
		} else if (strchr(OPERATORS, *at)) {
			add(words, "");
			at++;
		} else {
			at = unquote(at, word);
			if (*word)
				add(words, word);
		}
	}
}

static bool announces_script(const char *option)
{
	return option[0] == '-' && option[1] != '-' && strchr(option, 'c');
}

void words_add_command(struct words *words, char *const *command)
{
	for (char *const *word = command; *word; word++) {
		if (word > command && announces_script(word[-1]) && strpbrk(*word, BLANKS)) {
			add(words, "");
			words_add_script(words, *word);
			add(words, "");
		} else {
			add(words, *word);
		}
	}
}

void words_clear(struct words *words)
{
	for (size_t i = 0; i < words->count; i++)
		free(words->items[i]);
	free(words->items);
	*words = (struct words){ 0 };
}
