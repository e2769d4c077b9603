/*
 * A fresh process that drives a runtime step by step. We never load one ourselves: a runtime reads
 * its mask once, cannot be used after a fork, and may crash or hang.
 */
#pragma once

#include "verify/probe_process.h"
#include "verify/rig.h"

struct probe {
	struct rig *rig;
	pid_t pid; /* It stays after the end. */
	bool alive;
	int socket_fd, log_fd;
	struct probe_exchange *exchange;
};

/* Starts one under @mask, or under none if that is NULL, and learns which devices it has. */
void probe_start(struct probe *probe, struct rig *rig, const struct gpu_list *mask,
		 struct sighting *ret);

/* Returns whether it went well, and otherwise fills in @mishap. */
bool probe_take_step(struct probe *probe, enum probe_step step, unsigned int argument,
		     struct mishap *mishap);

/* Lets it exit, or kills it if it does not. Every probe that was started needs this. */
void probe_end(struct probe *probe, struct mishap *mishap);
