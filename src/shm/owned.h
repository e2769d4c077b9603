/* Segments that have one owner at a time, and whose names go with that one, however it ends. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

#include "base/error.h"
#include "shm/estate.h"

struct gpudibs_shm {
	char name[OWNED_NAME_MAX];
	void *data;
	size_t size;
	_Atomic(struct asset *) asset; /* If it is through this handle that we came to own it. */
};

int owned_create(size_t size, struct error *error, struct gpudibs_shm **ret);

/* The heir becomes the owner whether or not it asks to @adopt. */
int owned_open(const char *name, bool adopt, struct error *error, struct gpudibs_shm **ret);

int owned_hand_over(struct gpudibs_shm *shm, pid_t pid, struct error *error);
void owned_close(struct gpudibs_shm **shm);

/* Returns how many segments of dead owners it removed from our /dev/shm. */
int owned_tidy(void);
