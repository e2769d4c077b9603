#include "lock/placement.h"

#include "lock/fit.h"

/* Every choice among so many is tried: 12,870 at most. */
#define SEARCHED_MAX 16U

/* A sum of these keeps each count apart, since there are fewer than 65,536 pairs. */
#define IDENTICAL (UINT64_C(1) << 48)
#define LINKED (UINT64_C(1) << 32)
#define ONE_CARD (UINT64_C(1) << 16)
#define ONE_NODE UINT64_C(1)

static uint64_t closeness(const struct snapshot *machine, unsigned int first, unsigned int second)
{
	if (!machine || first == second)
		return 0;

	const struct gpu *a = &machine->gpus[first], *b = &machine->gpus[second];
	bool linked = gpu_set_has(a->links.peers, second) || gpu_set_has(b->links.peers, first) ||
		      (a->links.hive && a->links.hive == b->links.hive);
	/* MIG instances gain nothing by sharing a card. */
	bool one_card = !a->is.has_parent && *a->is.pci && strcmp(a->is.pci, b->is.pci) == 0;
	bool one_node = a->links.numa_node.known && b->links.numa_node.known &&
			a->links.numa_node.value == b->links.numa_node.value;

	return fit_identical(a, b) * IDENTICAL + linked * LINKED + one_card * ONE_CARD +
	       one_node * ONE_NODE;
}

/* Drops the one that is least close to the rest, until @count are left. */
static struct gpu_set thin_out(const struct snapshot *machine, struct gpu_set gpus,
			       unsigned int count)
{
	uint64_t sums[GPU_MAX] = { 0 };

	if (gpu_set_count(gpus) <= count)
		return gpus;
	gpu_set_foreach(gpu, gpus)
		gpu_set_foreach(other, gpus)
			sums[gpu] += closeness(machine, gpu, other);

	while (gpu_set_count(gpus) > count) {
		unsigned int least = gpu_set_next(gpus, 0);

		gpu_set_foreach(gpu, gpus)
			least = sums[gpu] < sums[least] ? gpu : least;
		gpus = gpu_set_minus(gpus, gpu_set_of(least));
		gpu_set_foreach(gpu, gpus)
			sums[gpu] -= closeness(machine, gpu, least);
	}
	return gpus;
}

/* A choice has a bit for each candidate. */
static uint64_t score_of(uint32_t choice, uint64_t pairs[SEARCHED_MAX][SEARCHED_MAX])
{
	uint64_t score = 0;

	for (; choice; choice &= choice - 1)
		for (uint32_t rest = choice & (choice - 1); rest; rest &= rest - 1)
			score += pairs[__builtin_ctz(choice)][__builtin_ctz(rest)];
	return score;
}

static struct gpu_set search(const struct snapshot *machine, struct gpu_list gpus,
			     unsigned int count)
{
	uint64_t pairs[SEARCHED_MAX][SEARCHED_MAX] = { { 0 } }, best_score = 0;
	struct gpu_set chosen = { 0 };
	uint32_t best = 0;

	for (unsigned int a = 0; a < gpus.count; a++)
		for (unsigned int b = a + 1; b < gpus.count; b++)
			pairs[a][b] = closeness(machine, gpus.gpus[a], gpus.gpus[b]);

	/* Of equals the last wins, which has the highest indices. */
	for (uint32_t choice = 0; choice < UINT32_C(1) << gpus.count; choice++) {
		if ((unsigned int)__builtin_popcount(choice) != count)
			continue;

		uint64_t score = score_of(choice, pairs);

		if (score >= best_score) {
			best_score = score;
			best = choice;
		}
	}
	for (; best; best &= best - 1)
		gpu_set_add(&chosen, gpus.gpus[__builtin_ctz(best)]);
	return chosen;
}

/* The highest are preferred since people with no lease land on GPU 0. */
struct gpu_set placement_choose(const struct snapshot *machine, struct gpu_set candidates,
				unsigned int count)
{
	if (!placement_needs_links(candidates, count))
		return thin_out(NULL, candidates, count);
	if (count >= SEARCHED_MAX)
		return thin_out(machine, candidates, count);
	return search(machine, gpu_list_from_set(thin_out(machine, candidates, SEARCHED_MAX)),
		      count);
}
