#include "driver/driver.h"

#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/quantity.h"
#include "driver/intel.h"
#include "driver/kfd.h"
#include "driver/sysroot.h"
#include "driver/wire.h"

#define TICK_NS (10 * MSEC)

static int update_kfd(struct driver *driver, unsigned int slot)
{
	const struct machine *machine = &driver->state.board->machine;
	const struct client *client = &driver->world.clients[slot];
	struct seat *seat = &driver->seats[slot];
	unsigned int pid = kfd_listed_pid(&driver->world, machine, client);
	int r = 0;

	if (seat->kfd_pid && seat->kfd_pid != pid)
		kfd_remove_process(driver->state.dir_fd, seat->kfd_pid);
	if (pid && seat->kfd_pid != pid)
		r = kfd_add_process(driver->state.dir_fd, machine, &client->demand, pid);
	else if (pid && client->demand.holds_kfd)
		r = kfd_change_process(driver->state.dir_fd, machine, &seat->kfd_demand,
				       &client->demand, pid);
	seat->kfd_pid = r < 0 ? 0 : pid;
	seat->kfd_demand = client->demand;
	/* A second client under one number waits until the first has given it up. */
	return r == -ENOTEMPTY || r == -EEXIST ? 0 : r;
}

/* Shows the world as it now is, to NVML and in sysfs. */
static int commit(struct driver *driver)
{
	const struct board *board = driver->state.board;
	const struct world *before = &board->worlds[board->generation % 2];
	struct world *world = &driver->world;
	int r = 0;

	world->metered_ns = clock_now_ns();
	for (unsigned int i = 0; before->metered_ns && i < board->machine.gpu_count; i++)
		world->energy_mj[i] =
			world_energy_mj(before, &board->machine, i, world->metered_ns);
	/* This leaves @before as it is: the next one will be the first to overwrite it. */
	state_publish(&driver->state, world);

	/* As in the kernel, a process's directory goes before its memory is freed. */
	for (unsigned int slot = 0; slot < world->client_count; slot++)
		r = update_kfd(driver, slot) ?: r;
	return sysroot_update(driver->state.dir_fd, &board->machine, before, world) ?: r;
}

static const char *obstacle(const struct world *world, const struct machine *machine,
			    unsigned int index)
{
	if (index >= machine->gpu_count)
		return "absent";
	if (world->faults.lost & (GPU_BIT(index) | GPU_BIT(machine_card_of(machine, index))))
		return "lost";
	if (world_absent_gpus(world, machine) & GPU_BIT(index))
		return world->faults.destroyed & GPU_BIT(index) ? "destroyed" : "denied";
	return world_in_mig_mode(world, machine, index) ? "in MIG mode" : NULL;
}

static uint64_t cost_bytes(const struct machine *machine, unsigned int index,
			   const struct demand *demand)
{
	uint64_t bytes = world_device_bytes(machine, index, demand);
	uint64_t context_bytes =
		demand->gpus & GPU_BIT(index) ? world_context_bytes(machine, index) : 0;

	return bytes > UINT64_MAX - context_bytes ? UINT64_MAX : bytes + context_bytes;
}

/* A runtime asks again whenever its needs change. @demand then replaces what it had. */
static int admit(struct driver *driver, unsigned int slot, const struct demand *demand,
		 struct error *error)
{
	const struct machine *machine = &driver->state.board->machine;
	struct client *client = &driver->world.clients[slot];

	gpu_set_foreach(index, demand->gpus & ~client->demand.gpus) {
		const char *fault = obstacle(&driver->world, machine, index);

		if (fault)
			return error_set(error, -ENODEV,
					 "GPU %u is %s; use another, or `gpudibs-sim fault clear`",
					 index, fault);
	}
	for (unsigned int index = 0; index < machine->gpu_count; index++) {
		uint64_t more_bytes = minus_or_zero(cost_bytes(machine, index, demand),
						    cost_bytes(machine, index, &client->demand));
		uint64_t free_bytes =
			more_bytes ? world_free_bytes(&driver->world, machine, index) : 0;

		if (more_bytes > free_bytes)
			return error_set(error, -ENOMEM,
					 "out of memory on GPU %u: %s and a context wanted, %s "
					 "free; lower --memory",
					 index, format_size(demand_bytes(demand, index)).text,
					 format_size(free_bytes).text);
	}
	if (demand->gpus && !client->demand.gpus && driver->world.faults.listing_ns) {
		client->unannounced = true;
		driver->seats[slot].deadline_ns = clock_after(driver->world.faults.listing_ns);
	}
	client->demand = *demand;
	client->phase = PHASE_RUNNING;
	return 0;
}

static int64_t free_ns_of(const struct client *client, const struct faults *faults)
{
	return client->demand.leaks && faults->runtime.leaks ? NEVER : faults->free_ns;
}

/* Moves a dead client on to the next phase that takes any time. */
static void decay(struct driver *driver, unsigned int slot)
{
	const struct faults *faults = &driver->world.faults;
	struct client *client = &driver->world.clients[slot];
	bool listed = client->phase == PHASE_RUNNING || client->phase == PHASE_TEARDOWN;
	int64_t length_ns = NEVER;

	if (client->phase == PHASE_RUNNING && faults->teardown_ns) {
		client->phase = PHASE_TEARDOWN;
		length_ns = faults->teardown_ns;
	} else if (listed && free_ns_of(client, faults)) {
		client->phase = PHASE_FREEING;
		length_ns = free_ns_of(client, faults);
	} else {
		client->phase = PHASE_GONE;
	}
	driver->seats[slot].deadline_ns = clock_after(length_ns);
}

/* The dead linger only as long as the fault that keeps them. */
static void release_the_dead(struct driver *driver)
{
	const struct world *world = &driver->world;

	for (unsigned int slot = 0; slot < world->client_count; slot++)
		if ((world->clients[slot].phase == PHASE_TEARDOWN && !world->faults.teardown_ns) ||
		    (world->clients[slot].phase == PHASE_FREEING &&
		     !free_ns_of(&world->clients[slot], &world->faults)))
			decay(driver, slot);
}

/* All of @specs or none. */
static int inject(struct driver *driver, char *specs, struct error *error)
{
	struct faults faults = driver->world.faults;

	for (const char *spec; (spec = strsep(&specs, "\n"));) {
		int r = faults_apply(&faults, &driver->state.board->machine, spec, error);

		if (r < 0)
			return r;
	}
	driver->world.faults = faults;
	release_the_dead(driver);
	return 0;
}

static void open_fdinfo(struct driver *driver, unsigned int slot)
{
	const struct machine *machine = &driver->state.board->machine;
	const struct client *client = &driver->world.clients[slot];
	struct fdinfo *fdinfo = &driver->seats[slot].fdinfo;

	if (!machine->has_fdinfo || !(client->demand.gpus & machine_drm_gpus(machine)) ||
	    client->demand.hidden || fdinfo->serial)
		return;
	fdinfo->serial = ++driver->admitted;
	fdinfo_mount(fdinfo, driver->state.dir_fd, machine, client);
}

/* A counter in a plain file runs only if somebody writes it. Returns when to do so again. */
static int64_t tick(struct driver *driver)
{
	const struct machine *machine = &driver->state.board->machine;
	struct tree tree = { .dir_fd = driver->state.dir_fd };

	if (!machine->has_fdinfo)
		return NEVER;
	if (clock_now_ns() < driver->tick_ns)
		return driver->tick_ns;

	for (unsigned int slot = 0; slot < driver->world.client_count; slot++)
		fdinfo_tick(&driver->seats[slot].fdinfo, tree.dir_fd, machine,
			    &driver->world.clients[slot]);
	intel_tick(&tree, machine, &driver->world);
	driver->tick_ns = clock_after(TICK_NS);
	return driver->tick_ns;
}

static void answer(struct driver *driver, unsigned int slot, struct request *request)
{
	struct reply reply = { 0 };

	request->specs[sizeof(request->specs) - 1] = '\0';
	if (request->kind == REQUEST_USE)
		reply.result = admit(driver, slot, &request->demand, &reply.error);
	else
		reply.result = inject(driver, request->specs, &reply.error);

	reply.visible_ns = clock_now_ns();
	if (reply.result == 0 && (reply.result = commit(driver)) < 0)
		error_format(&reply.error, "cannot write the simulated sysfs: %s; check $TMPDIR",
			     strerror(-reply.result));
	if (reply.result == 0 && request->kind == REQUEST_USE)
		open_fdinfo(driver, slot);
	send(driver->seats[slot].fd, &reply, sizeof(reply), MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void retire(struct driver *driver, unsigned int slot)
{
	fdinfo_remove(&driver->seats[slot].fdinfo, driver->state.dir_fd);
	decay(driver, slot);
	commit(driver);
	/* Only now, because a client that leaves in good order waits for this. */
	close_fd(&driver->seats[slot].fd);
}

static void pass_deadline(struct driver *driver, unsigned int slot)
{
	struct client *client = &driver->world.clients[slot];

	if (client->phase != PHASE_RUNNING) {
		retire(driver, slot);
		return;
	}
	client->unannounced = false;
	driver->seats[slot].deadline_ns = NEVER;
	commit(driver);
}

static void attend(struct driver *driver, unsigned int slot)
{
	struct request request;

	if (recv(driver->seats[slot].fd, &request, sizeof(request), MSG_DONTWAIT) ==
	    sizeof(request))
		answer(driver, slot, &request);
	else
		retire(driver, slot);
}

static void seat_newcomer(struct driver *driver)
{
	scoped_fd int fd = accept4(driver->listen_fd, NULL, NULL, SOCK_CLOEXEC);
	unsigned int slot = driver->world.client_count;
	struct ucred peer;
	socklen_t size = sizeof(peer);

	if (fd < 0 || slot == CLIENT_MAX ||
	    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
		return;
	driver->world.clients[slot] = (struct client){ .pid = (unsigned int)peer.pid };
	driver->seats[slot] = (struct seat){ .fd = take_fd(&fd), .deadline_ns = NEVER };
	driver->world.client_count++;
}

static void forget_the_gone(struct driver *driver)
{
	struct world *world = &driver->world;
	unsigned int kept = 0;

	for (unsigned int slot = 0; slot < world->client_count; slot++) {
		if (world->clients[slot].phase == PHASE_GONE)
			continue;
		world->clients[kept] = world->clients[slot];
		driver->seats[kept++] = driver->seats[slot];
	}
	world->client_count = kept;
}

static bool serve_once(struct driver *driver, int stop_fd)
{
	struct pollfd fds[CLIENT_MAX + 2];
	unsigned int count = driver->world.client_count;
	int64_t deadline_ns = tick(driver);

	for (unsigned int slot = 0; slot < count; slot++) {
		fds[slot] = (struct pollfd){ .fd = driver->seats[slot].fd, .events = POLLIN };
		deadline_ns = earlier(deadline_ns, driver->seats[slot].deadline_ns);
	}
	fds[count] = (struct pollfd){ .fd = driver->listen_fd, .events = POLLIN };
	fds[count + 1] = (struct pollfd){ .fd = stop_fd, .events = POLLIN };
	clock_poll(fds, count + 2, deadline_ns);

	/* Oldest first, so that the memory of the dead is free before a newcomer asks for it. */
	for (unsigned int slot = 0; slot < count; slot++)
		if (fds[slot].revents)
			attend(driver, slot);
		else if (driver->seats[slot].deadline_ns <= clock_now_ns())
			pass_deadline(driver, slot);
	forget_the_gone(driver);
	if (fds[count].revents)
		seat_newcomer(driver);
	return !fds[count + 1].revents;
}

void driver_serve(struct driver *driver, int stop_fd)
{
	while (serve_once(driver, stop_fd))
		continue;
	driver->world.switched_off = true;
	state_publish(&driver->state, &driver->world);
}

static int set_up(struct driver *driver, const char *directory, const struct machine *machine)
{
	int r = state_create(&driver->state, directory, machine);

	r = r ?: sysroot_build(driver->state.dir_fd, machine);
	r = r ?: commit(driver);
	if (r < 0)
		return r;

	driver->listen_fd = wire_listen(driver->state.dir_fd);
	return driver->listen_fd < 0 ? driver->listen_fd : 0;
}

int driver_load(const char *directory, const struct machine *machine, const struct faults *faults,
		struct driver **ret)
{
	struct driver *driver = calloc(1, sizeof(*driver));

	if (!driver)
		return -ENOMEM;
	driver->state = (struct state)STATE_CLOSED;
	driver->listen_fd = -1;
	driver->world.faults = *faults;

	int r = set_up(driver, directory, machine);

	if (r < 0)
		driver_unload(driver);
	else
		*ret = driver;
	return r;
}

void driver_unload(struct driver *driver)
{
	if (!driver)
		return;
	for (unsigned int slot = 0; slot < driver->world.client_count; slot++)
		close_fd(&driver->seats[slot].fd);
	close_fd(&driver->listen_fd);
	state_close(&driver->state);
	free(driver);
}
