/*
 * A data loader that neither hangs nor leaks. Workers fill batches in shared memory and hand them
 * to the parent. Kill any of them at any point, or ask for batches that do not fit.
 *
 *	cc loader.c $(pkg-config --cflags --libs gpudibs)
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <gpudibs.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define WORKERS 2
#define PREFETCH 2
#define NAME_BYTES 64

static void check(int result)
{
	if (result >= 0)
		return;
	fprintf(stderr, "loader: %s\n", gpudibs_last_error());
	exit(1);
}

/* Makes a batch for each byte that it reads, until the parent ends it or dies. */
static void work(pid_t parent, int orders, int results, size_t size)
{
	unsigned char value;

	check(gpudibs_worker_install_handlers(0));
	while (read(orders, &value, 1) == 1) {
		struct gpudibs_shm *batch = NULL;
		char name[NAME_BYTES] = "";

		check(gpudibs_shm_create(size, 0, &batch));
		memset(gpudibs_shm_get_data(batch), value, size);
		snprintf(name, sizeof(name), "%s", gpudibs_shm_get_name(batch));
		check(gpudibs_shm_hand_over(batch, parent));
		gpudibs_shm_close(batch);
		if (write(results, name, sizeof(name)) < 0)
			exit(1);
	}
	exit(0);
}

/* Adds the last byte of a batch to @sum. */
static void consume(const char *name, long *sum)
{
	struct gpudibs_shm *batch = NULL;

	check(gpudibs_shm_open(name, 0, &batch));
	*sum += ((unsigned char *)gpudibs_shm_get_data(batch))[gpudibs_shm_get_size(batch) - 1];
	gpudibs_shm_close(batch);
}

static int train(struct gpudibs_workers *workers, int orders, int results, long batches)
{
	struct pollfd fds[] = { { results, POLLIN, 0 },
				{ gpudibs_workers_get_fd(workers), POLLIN, 0 } };
	struct gpudibs_event *death = NULL;
	char name[NAME_BYTES];
	long sum = 0;

	for (long done = 0, ordered = 0; done < batches;) {
		for (; ordered < batches && ordered - done < (long)WORKERS * PREFETCH; ordered++) {
			unsigned char value = (unsigned char)ordered;

			if (write(orders, &value, 1) < 0)
				return 1;
		}
		poll(fds, 2, -1);
		if (gpudibs_workers_check(workers, NULL, &death) == 1) {
			fprintf(stderr, "loader: %s\n", gpudibs_event_get_message(death));
			gpudibs_event_free(death);
			return 1;
		}
		if (fds[0].revents && read(results, name, sizeof(name)) > 0) {
			consume(name, &sum);
			done++;
		}
	}
	return printf("%ld batches, sum %ld\n", batches, sum) < 0;
}

int main(int argc, char **argv)
{
	struct gpudibs_workers *workers = NULL;
	pid_t parent = getpid(), pids[WORKERS];
	int orders[2], results[2];
	char name[NAME_BYTES];
	long unused = 0;

	if (argc != 3 || pipe(orders) < 0 || pipe(results) < 0) {
		fputs("usage: loader BATCHES MIB_EACH\n", stderr);
		return 2;
	}
	check(gpudibs_workers_new(&workers));
	for (int i = 0; i < WORKERS; i++) {
		if ((pids[i] = fork()) == 0) {
			close(orders[1]);
			work(parent, orders[0], results[1], strtoul(argv[2], NULL, 10) << 20);
		}
	}
	check(gpudibs_workers_add(workers, 0, pids, WORKERS));

	int status = train(workers, orders[1], results[0], strtol(argv[1], NULL, 10));

	gpudibs_workers_free(workers);
	for (int i = 0; i < WORKERS; i++) {
		kill(pids[i], SIGTERM);
		waitpid(pids[i], NULL, 0);
	}
	/* Those still in the pipe are ours. They would be reclaimed after our end, but why wait? */
	close(results[1]);
	while (read(results[0], name, sizeof(name)) > 0)
		consume(name, &unused);
	return status;
}
