#include "inspect/outline.h"

#include <string.h>

/* The first one after @at that does not descend from it. */
static size_t skip(const struct subjects *subjects, size_t at)
{
	size_t next = at + 1;

	while (next < subjects->count && subjects->items[next].depth > subjects->items[at].depth)
		next++;
	return next;
}

static bool look_alike(const struct subject *a, const struct subject *b)
{
	return a->depth == b->depth && a->vitals.wait == b->vitals.wait &&
	       a->vitals.clues.state == b->vitals.clues.state &&
	       a->vitals.wait_status.value == b->vitals.wait_status.value &&
	       subject_is_busy(a) == subject_is_busy(b) &&
	       strcmp(a->vitals.process.name, b->vitals.process.name) == 0;
}

/* A tree that fits has none. */
static bool are_twins(const struct subjects *subjects, size_t a, size_t b)
{
	if (subjects->count <= OUTLINE_ROWS_MAX ||
	    !look_alike(&subjects->items[a], &subjects->items[b]))
		return false;

	size_t size = skip(subjects, a) - a;

	if (skip(subjects, b) - b != size)
		return false;
	for (size_t i = 1; i < size; i++)
		if (!look_alike(&subjects->items[a + i], &subjects->items[b + i]))
			return false;
	return true;
}

static size_t count_twins(const struct subjects *subjects, size_t of, size_t from, size_t to)
{
	size_t count = 0;

	for (size_t at = from; at < to; at = skip(subjects, at))
		count += are_twins(subjects, of, at);
	return count;
}

/* Whether a row stands for @at already. Its siblings begin at @from. */
static bool is_folded(const struct subjects *subjects, size_t at, size_t from,
		      const struct outline *outline)
{
	for (size_t i = 0; i < outline->count; i++) {
		size_t shown = (size_t)(outline->rows[i].subject - subjects->items);

		if (shown >= from && are_twins(subjects, shown, at))
			return true;
	}
	return false;
}

static bool add_row(struct outline *outline, struct outline_row row, size_t covered)
{
	if (outline->count == OUTLINE_ROWS_MAX)
		return false;
	outline->rows[outline->count++] = row;
	outline->left_out -= covered;
	return true;
}

static void add_siblings(const struct subjects *subjects, size_t from, size_t to,
			 struct outline *outline)
{
	for (size_t at = from, next; at < to; at = next) {
		const struct subject *subject = &subjects->items[at];
		size_t left_out = outline->left_out;

		next = skip(subjects, at);
		if (is_folded(subjects, at, from, outline))
			continue;
		if (!add_row(outline, (struct outline_row){ subject, 0 }, 1))
			return;
		add_siblings(subjects, at + 1, next, outline);

		size_t twins = count_twins(subjects, at, next, to);

		if (twins)
			(void)add_row(outline, (struct outline_row){ subject, twins },
				      twins * (left_out - outline->left_out));
	}
}

void outline_draw(const struct subjects *subjects, struct outline *ret)
{
	*ret = (struct outline){ .left_out = subjects->count };
	add_siblings(subjects, 0, subjects->count, ret);
}
