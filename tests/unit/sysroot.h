/* A temporary GPUDIBS_SYSROOT, and what the AMD back end makes of it. */
#pragma once

#include "gpu/snapshot.h"

#define KFD "sys/class/kfd/kfd"

int sysroot_set_up(void **state);
int sysroot_tear_down(void **state);

#define sysroot_test(test) cmocka_unit_test_setup_teardown(test, sysroot_set_up, sysroot_tear_down)

/* Paths are relative to the root, and missing directories are made. */
void sysroot_directory(const char *path);
void sysroot_file(const char *path, const char *content);
void sysroot_link(const char *path, const char *target);
void sysroot_unpack(const char *path, const char *tarball); /* Without its top directory. */

/* Opens the back end and samples every GPU that it offers. Valid until the next call. */
const struct snapshot *sysroot_sample(void);
