#include "job/overtime.h"

#include "base/clock.h"
#include "inspect/view.h"
#include "job/say.h"

/* Enough for two looks at a thousand processes. */
#define LEAD_NS (1 * SEC)
/* The most that the signal waits for an inspection that is late. */
#define PATIENCE_NS (100 * MSEC)

static void begin(struct overtime *overtime, const struct family *family, int64_t deadline_ns)
{
	struct process_ref self = family->self;
	struct process_list adopter = { &self, 1 };
	int64_t interval_ns =
		between(0, (deadline_ns - clock_now_ns()) / 2, INSPECTION_INTERVAL_NS);

	if (overtime->begun)
		return;
	overtime->begun = true;
	overtime->inspection = inspection_start(family->adopted ? &adopter : &family->seen,
						interval_ns, deadline_ns + PATIENCE_NS / 2);
}

int64_t overtime_prepare(struct overtime *overtime, const struct family *family, int64_t timeout_ns,
			 int64_t deadline_ns)
{
	int64_t begin_ns = deadline_ns - earlier(LEAD_NS, timeout_ns / 2);

	if (clock_now_ns() < begin_ns)
		return begin_ns;
	begin(overtime, family, deadline_ns);
	return deadline_ns;
}

static struct inspection *collect(struct overtime *overtime, int64_t deadline_ns)
{
	return errand_finish(take_ptr(&overtime->inspection), deadline_ns);
}

void overtime_tell(struct overtime *overtime, const struct family *family)
{
	char lines[VIEW_TEXT_MAX];
	struct text text = TEXT(lines);

	begin(overtime, family, clock_now_ns());

	scoped(inspection_free) struct inspection *inspection =
		collect(overtime, clock_after(PATIENCE_NS));

	if (!inspection || inspection->error) {
		say_in_passing(TONE_DOUBT, "time is up, and the job could not be inspected");
		return;
	}
	text_add(&text, "time is up; this is what the job was doing:\n");
	view_as_text(inspection, &text);
	say_lines_in_passing(lines);
}

void overtime_clear(struct overtime *overtime)
{
	struct inspection *inspection = collect(overtime, 0);

	inspection_free(&inspection);
}
