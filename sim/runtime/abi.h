/*
 * The parts of CUDA's driver API and of HIP that the stand-ins export, declared apart from the
 * product. `make test-integration` checks them against the vendors' headers.
 */
#pragma once

#include <stddef.h>

/* Both vendors use these numbers. */
enum outcome {
	OUTCOME_SUCCESS = 0,
	OUTCOME_INVALID_VALUE = 1,
	OUTCOME_OUT_OF_MEMORY = 2,
	OUTCOME_NOT_INITIALIZED = 3,
	OUTCOME_NO_DEVICE = 100,
	OUTCOME_INVALID_DEVICE = 101,
	OUTCOME_INVALID_CONTEXT = 201,
	OUTCOME_DRIVER_MISMATCH = 803, /* CUDA's alone. */
	OUTCOME_UNKNOWN = 999,
};

#define SIM_CUDA_HOST_FLAGS 7U
#define SIM_HIP_COHERENT 0x40000000U
#define SIM_HIP_NON_COHERENT 0x80000000U

struct sim_context;

struct sim_uuid {
	char bytes[16];
};

#pragma GCC visibility push(default)

enum outcome cuInit(unsigned int flags);
enum outcome cuDriverGetVersion(int *ret);
enum outcome cuGetErrorName(enum outcome outcome, const char **ret);
enum outcome cuDeviceGetCount(int *ret);
enum outcome cuDeviceGet(int *ret, int ordinal);
enum outcome cuDeviceGetName(char *buffer, int size, int device);
enum outcome cuDeviceGetUuid(struct sim_uuid *ret, int device);
enum outcome cuDeviceGetUuid_v2(struct sim_uuid *ret, int device);
enum outcome cuDeviceGetPCIBusId(char *buffer, int size, int device);
enum outcome cuDeviceTotalMem_v2(size_t *ret, int device);
enum outcome cuDevicePrimaryCtxRetain(struct sim_context **ret, int device);
enum outcome cuDevicePrimaryCtxRelease(int device);
enum outcome cuDevicePrimaryCtxRelease_v2(int device);
enum outcome cuDevicePrimaryCtxGetState(int device, unsigned int *ret_flags, int *ret_active);
enum outcome cuCtxSetCurrent(struct sim_context *context);
enum outcome cuCtxGetCurrent(struct sim_context **ret);
enum outcome cuCtxGetDevice(int *ret);
enum outcome cuCtxSynchronize(void);
enum outcome cuMemGetInfo_v2(size_t *ret_free, size_t *ret_total);
enum outcome cuMemAlloc_v2(unsigned long long *ret, size_t size);
enum outcome cuMemFree_v2(unsigned long long address);
enum outcome cuMemsetD8_v2(unsigned long long address, unsigned char value, size_t size);
enum outcome cuMemHostAlloc(void **ret, size_t size, unsigned int flags);
enum outcome cuMemFreeHost(void *pointer);

enum outcome hipInit(unsigned int flags);
enum outcome hipRuntimeGetVersion(int *ret);
const char *hipGetErrorName(enum outcome outcome);
enum outcome hipGetDeviceCount(int *ret);
enum outcome hipDeviceGet(int *ret, int ordinal);
enum outcome hipDeviceGetName(char *buffer, int size, int device);
enum outcome hipDeviceGetUuid(struct sim_uuid *ret, int device);
enum outcome hipDeviceGetPCIBusId(char *buffer, int size, int device);
enum outcome hipSetDevice(int device);
enum outcome hipGetDevice(int *ret);
enum outcome hipDeviceSynchronize(void);
enum outcome hipMemGetInfo(size_t *ret_free, size_t *ret_total);
enum outcome hipMalloc(void **ret, size_t size);
enum outcome hipFree(void *pointer);
enum outcome hipMemset(void *pointer, int value, size_t size);
enum outcome hipHostMalloc(void **ret, size_t size, unsigned int flags);
enum outcome hipHostFree(void *pointer);

#pragma GCC visibility pop
