#include "lock/queue.h"

#include "base/clock.h"
#include "base/scoped.h"
#include "lock/inventory.h"
#include "lock/pulse.h"
#include "lock/vacancy.h"

#define BEAT_NS SEC
/* News of a death can come before its locks and memory are free, and those raise no event. */
#define FIRST_PAUSE_NS (2 * MSEC)
#define LONGEST_PAUSE_NS SEC
#define CONTENTION_NS SEC
/* Long enough for every holder and waiter to put back what was deleted. */
#define MENDING_NS (1500 * MSEC)
#define UPSETS_MAX 3
/* Far down the line, a turn only refreshes what we tell the user. */
#define IDLE_PAUSE_NS (20 * SEC)
/* Were we passed over while a job is still leaving, a stream of small ones could starve us. */
#define DRAINING_NS (30 * SEC)
#define FRESH_SAMPLE_NS (500 * MSEC)
/* This many start the driver just to learn what is holding up those ahead of them. */
#define CURIOUS_PLACES 8

void queue_join(struct queue *queue, struct lease *lease, struct sampler *sampler,
		const struct request *request, const struct tolerance *tolerance)
{
	*queue = (struct queue){ lease, sampler, request, tolerance, .pause_ns = FIRST_PAUSE_NS };
	census_init(&queue->census);
	lease->claim.order = clock_now_ns();
	lease->claim.since_wall_ns = clock_wall_ns();
}

void queue_leave(struct queue *queue)
{
	vigil_end(&queue->vigil);
	board_clear(&queue->board);
	census_clear(&queue->census);
}

struct scene queue_scene(const struct queue *queue)
{
	return (struct scene){ &queue->lease->machine, &queue->census, &queue->board,
			       queue->tolerance };
}

static struct gpu_set eligible(const struct queue *queue)
{
	return gpu_list_to_set(&queue->demand.eligible);
}

/* The GPUs that only unleased use could keep from us. */
static struct gpu_set within_reach(const struct queue *queue)
{
	return gpu_set_minus(line_own_business(&queue->standing, eligible(queue)),
			     queue->standing.held);
}

/* Lost, when last seen, and so in nobody's claim. */
static struct gpu_set nameless(const struct queue *queue)
{
	struct gpu_set gpus = { 0 };

	gpu_set_foreach(gpu, eligible(queue))
		if (!*queue->lease->machine.gpus[gpu].is.id)
			gpu_set_add(&gpus, gpu);
	return gpus;
}

/* Locked for longer than it takes anyone to put up a claim, or to finish dying. */
static struct gpu_set jammed(const struct queue *queue)
{
	bool long_enough = clock_now_ns() - queue->contended_ns > CONTENTION_NS;

	return long_enough ? queue->contended : (struct gpu_set){ 0 };
}

static void forget_sample(struct queue *queue)
{
	queue->busy = queue->draining = queue->unknown = queue->contended = (struct gpu_set){ 0 };
	queue->outdated = false;
}

/* Reads the claims, and works out what we want and where we stand. */
static int survey(struct queue *queue, struct error *error)
{
	struct lease *lease = queue->lease;
	int r = board_read(&queue->board, &lease->state, &lease->machine, true);

	if (r < 0)
		return state_fail(&lease->state, error, r);

	const struct posting *outer =
		lease_find_outer(&queue->board, getenv(LEASE_VARIABLE), getpid());

	text_set(lease->claim.parent, outer ? outer->claim.id : "");
	queue->demand = (struct demand){ 0 };
	if (lease->machine.gpu_count)
		r = request_resolve(queue->request, &lease->machine, outer ? &outer->claim : NULL,
				    error, &queue->demand);
	if (!queue->answered && lease->machine.gpu_count && (r < 0 || !queue->demand.count)) {
		/* Only the driver may say no. */
		queue->distrust_inventory = true;
		lease->machine.gpu_count = 0;
		r = 0;
	}
	queue->standing = line_stand(&queue->board, &lease->claim, eligible(queue));
	gpu_set_foreach(gpu, queue->standing.held)
		queue->held_ns[gpu] = clock_now_ns();
	return r;
}

/* Every publication wakes the waiter behind us, so there is none without news. */
static int publish(struct queue *queue, const struct claim *published, struct error *error)
{
	struct claim *claim = &queue->lease->claim;

	claim->undecided = !queue->lease->machine.gpu_count;
	claim->count = queue->demand.count;
	claim->busy = gpu_set_and(gpu_set_or(queue->busy, queue->standing.busy), eligible(queue));
	claim->wants =
		line_wants(&queue->demand, gpu_set_or(gpu_set_minus(claim->busy, queue->draining),
						      gpu_set_or(queue->unknown, jammed(queue))));

	bool same = queue->lease->pulse_fd >= 0 && claim->undecided == published->undecided &&
		    claim->count == published->count && claim_is_peer(claim, published) &&
		    gpu_set_equal(claim->wants, published->wants) &&
		    gpu_set_equal(claim->busy, published->busy);

	return same ? 0 : lease_publish(queue->lease, error);
}

static void back_off(struct queue *queue, unsigned int factor)
{
	queue->turn_ns = clock_after(earlier(queue->pause_ns * factor, LONGEST_PAUSE_NS));
	queue->pause_ns = earlier(2 * queue->pause_ns, LONGEST_PAUSE_NS);
}

static void plan_sleep(struct queue *queue)
{
	struct gpu_set unusable = gpu_set_or(queue->busy, queue->contended);
	bool settled = queue_is_settled(queue);
	const struct lease *lease = queue->lease;
	bool follows = vigil_begin(&queue->vigil, &lease->state, &queue->board, &lease->claim,
				   lease->claim.undecided ? gpu_set_of(0) : eligible(queue));

	queue->has_waited |= settled;
	if (queue->outdated)
		queue->pause_ns = FIRST_PAUSE_NS;
	if (!follows || queue->outdated || gpu_set_overlap(within_reach(queue), unusable)) {
		back_off(queue, 1);
	} else if (!settled || queue->standing.blind_ahead) {
		/* Only the next in line hears of a grant, so the rest have to ask again. */
		back_off(queue, queue->standing.place);
	} else {
		queue->turn_ns = clock_after(queue->vigil.waiters_only ? IDLE_PAUSE_NS : BEAT_NS);
	}
}

static bool must_look(const struct queue *queue)
{
	const struct standing *standing = &queue->standing;

	if (!queue->lease->machine.gpu_count)
		return queue->distrust_inventory || !standing->blind_ahead;

	struct gpu_set useless = gpu_set_or(standing->busy, nameless(queue));
	struct gpu_set wants = line_wants(&queue->demand, useless);
	bool may_be_next = gpu_set_count(line_own_business(standing, wants));
	/* If the driver hangs, each would otherwise find that out only after the one before. */
	bool stalled = standing->moving && !queue->answered && !queue->has_waited &&
		       clock_now_ns() - queue->lease->claim.order > LONGEST_PAUSE_NS / 2;
	bool curious = stalled || gpu_set_overlap(useless, eligible(queue));

	return may_be_next || (curious && standing->place <= CURIOUS_PLACES);
}

/* With the claims and locks deleted, every GPU looks free and we seem to be first. */
static int mend(struct queue *queue, struct error *error)
{
	struct lease *lease = queue->lease;

	queue->upsets = lease_intact(lease) ? 0 : queue->upsets + 1;
	if (!queue->upsets)
		return 0;
	if (queue->upsets > UPSETS_MAX)
		return error_set(error, -ESTALE,
				 "the state directory %s was deleted and cannot be put back; see "
				 "what deletes it, or have everyone who shares these GPUs "
				 "set " STATE_VARIABLE " to another",
				 lease->state.path);
	(void)lease_mend(lease);
	queue->turn_ns = clock_after(MENDING_NS);
	return -EAGAIN;
}

static int start_turn(struct queue *queue, struct error *error)
{
	struct lease *lease = queue->lease;
	struct claim published = lease->claim;

	vigil_end(&queue->vigil);
	if (!lease->machine.gpu_count && !queue->distrust_inventory)
		inventory_load(&lease->state, &lease->machine);

	int r = mend(queue, error) ?: survey(queue, error);

	if (r < 0)
		return r;

	bool looks = must_look(queue);

	if (looks) {
		queue->ours_when_asked = within_reach(queue);
		sampler_ask(queue->sampler, gpu_set_first(GPU_MAX), gpu_set_first(GPU_MAX),
			    SAMPLE_MODE, true);
	} else {
		queue->looked = false;
		queue->contended_ns = 0;
		forget_sample(queue);
		queue->unknown = nameless(queue);
	}
	r = publish(queue, &published, error);
	if (r == 0 && !looks)
		plan_sleep(queue);
	return r < 0 ? r : -EAGAIN;
}

/* Sorts out the GPUs that no lease holds. */
static struct vacancy assess(struct queue *queue)
{
	struct gpu_set released = gpu_set_minus(within_reach(queue), queue->ours_when_asked);
	struct scene scene = queue_scene(queue);

	census_update(&queue->census, scene.snapshot);

	struct vacancy vacancy =
		vacancy_assess(&scene, gpu_set_minus(eligible(queue), queue->standing.held),
			       *queue->lease->claim.parent);

	forget_sample(queue);
	/* The sample is older than their release. */
	queue->outdated = gpu_set_count(gpu_set_minus(released, vacancy.unknown));
	vacancy.free = gpu_set_minus(vacancy.free, released);
	queue->busy = gpu_set_minus(vacancy.busy, released);
	queue->unknown = vacancy.unknown;
	gpu_set_foreach(gpu, gpu_set_and(queue->busy, vacancy.deserted))
		if (queue->held_ns[gpu] && clock_now_ns() - queue->held_ns[gpu] < DRAINING_NS)
			gpu_set_add(&queue->draining, gpu);
	return vacancy;
}

static int try_to_take(struct queue *queue, struct error *error)
{
	struct vacancy vacancy = assess(queue);
	struct gpu_set available = line_own_business(&queue->standing, vacancy.free);
	struct gpu_list chosen =
		line_choose(&queue->demand, line_spare(&queue->demand, available, vacancy.shared));

	if (chosen.count && clock_now_ns() - queue->lease->machine.taken_ns > FRESH_SAMPLE_NS) {
		queue->outdated = true;
		return -EAGAIN;
	}
	/* A GPU that is locked without a claim must not keep us from the others. */
	while (chosen.count) {
		struct gpu_set refused;
		int r = lease_take(queue->lease, gpu_list_to_set(&chosen), &refused, error);

		if (r == 0)
			queue->granted = chosen;
		if (r != -EBUSY)
			return r;
		queue->contended = gpu_set_or(queue->contended, refused);
		chosen = line_choose(&queue->demand, gpu_set_minus(available, queue->contended));
	}
	return -EAGAIN;
}

static int finish_turn(struct queue *queue, struct error *error)
{
	struct lease *lease = queue->lease;
	struct claim published = lease->claim;

	snapshot_copy(&lease->machine, sampler_snapshot(queue->sampler));
	if (!queue->answered)
		inventory_save(&lease->state, &lease->machine);
	queue->answered = queue->looked = true;
	queue->driver_fault.text[0] = '\0';

	int r = mend(queue, error) ?: survey(queue, error);

	if (r < 0 || !queue->demand.count)
		return r;
	r = try_to_take(queue, error);
	if (r != -EAGAIN)
		return r;
	queue->contended_ns =
		gpu_set_count(queue->contended) ? queue->contended_ns ?: clock_now_ns() : 0;
	r = publish(queue, &published, error);
	plan_sleep(queue);
	return r < 0 ? r : -EAGAIN;
}

/* A place that took hours to reach is not given up because the driver has a bad moment. */
static int endure_fault(struct queue *queue, struct error *error)
{
	struct claim published = queue->lease->claim;

	queue->driver_fault = *error;
	forget_sample(queue);
	queue->unknown = eligible(queue);
	queue->turn_ns = clock_after(LONGEST_PAUSE_NS);

	int r = publish(queue, &published, error);

	return r < 0 ? r : -EAGAIN;
}

static void beat(struct queue *queue)
{
	queue->beat_ns = clock_after(BEAT_NS);
	pulse_beat(queue->lease->pulse_fd);
	if (vigil_is_in_vain(&queue->vigil))
		queue->turn_ns = 0;
}

static int take_turn(struct queue *queue, struct error *error)
{
	if (!sampler_busy(queue->sampler))
		return clock_now_ns() >= queue->turn_ns ? start_turn(queue, error) : -EAGAIN;

	int r = sampler_collect(queue->sampler, error);

	if (r == 0)
		return finish_turn(queue, error);
	return r != -EAGAIN && (queue->answered || queue->has_waited) ? endure_fault(queue, error)
								      : r;
}

int queue_advance(struct queue *queue, struct error *error)
{
	if (clock_now_ns() >= queue->beat_ns)
		beat(queue);

	int r = take_turn(queue, error);

	/* The directory may be deleted in the middle of a turn. */
	return r == -ENOENT ? mend(queue, error) ?: r : r;
}

bool queue_sleep(struct queue *queue, int wake_fd, int64_t deadline_ns)
{
	struct pollfd fds[2 + GPU_MAX] = { { wake_fd, POLLIN, 0 } };
	int64_t answer_ns = sampler_prepare(queue->sampler, &fds[1]);
	int64_t work_ns = sampler_busy(queue->sampler) ? answer_ns : queue->turn_ns;

	memcpy(fds + 2, queue->vigil.fds, queue->vigil.count * sizeof(*fds));
	clock_poll(fds, 2 + queue->vigil.count,
		   earlier(earlier(work_ns, queue->beat_ns), deadline_ns));
	for (size_t i = 0; i < queue->vigil.count; i++) {
		if (fds[2 + i].revents) {
			queue->turn_ns = 0;
			queue->pause_ns = FIRST_PAUSE_NS;
		}
	}
	return fds[0].revents;
}

bool queue_is_settled(const struct queue *queue)
{
	const struct standing *standing = &queue->standing;
	struct gpu_set gone = gpu_set_or(gpu_set_or(standing->held, standing->busy),
					 gpu_set_or(queue->busy, queue->unknown));
	bool hopeful = gpu_set_count(line_wants(&queue->demand, gone)) > 0;
	bool contended = !gpu_set_equal(queue->contended, jammed(queue));

	if (sampler_busy(queue->sampler) || queue->lease->claim.undecided || queue->upsets)
		return false;
	return !hopeful || !(standing->moving || contended || queue->outdated);
}
