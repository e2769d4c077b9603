/*
 * What we call of CUDA's driver API and of HIP, declared here so that building needs neither.
 * `make test-integration` checks it against the vendors' headers.
 */
#pragma once

#include <stddef.h>

/* Both vendors use the first three. */
enum {
	RUNTIME_OK = 0,
	RUNTIME_INVALID_VALUE = 1,
	RUNTIME_OUT_OF_MEMORY = 2,
	RUNTIME_CUDA_STUB = 34,
};

struct cuda_context;

struct runtime_uuid {
	char bytes[16];
};

/* Each member is named after its symbol. */
struct cuda_api {
	int (*cuInit)(unsigned int flags);
	int (*cuGetErrorName)(int code, const char **ret);
	int (*cuDeviceGetCount)(int *ret);
	int (*cuDeviceGet)(int *ret, int ordinal);
	int (*cuDeviceGetUuid)(struct runtime_uuid *ret, int device);
	int (*cuDeviceGetUuid_v2)(struct runtime_uuid *ret, int device);
	int (*cuDevicePrimaryCtxRetain)(struct cuda_context **ret, int device);
	int (*cuCtxSetCurrent)(struct cuda_context *context);
	int (*cuCtxSynchronize)(void);
	int (*cuMemAlloc_v2)(unsigned long long *ret, size_t size);
	int (*cuMemsetD8_v2)(unsigned long long address, unsigned char value, size_t size);
	int (*cuMemHostAlloc)(void **ret, size_t size, unsigned int flags);
};

struct hip_api {
	int (*hipInit)(unsigned int flags);
	const char *(*hipGetErrorName)(int code);
	int (*hipGetDeviceCount)(int *ret);
	int (*hipDeviceGetUuid)(struct runtime_uuid *ret, int device);
	int (*hipDeviceGetPCIBusId)(char *buffer, int size, int device);
	int (*hipSetDevice)(int device);
	int (*hipDeviceSynchronize)(void);
	int (*hipMalloc)(void **ret, size_t size);
	int (*hipMemset)(void *pointer, int value, size_t size);
	int (*hipHostMalloc)(void **ret, size_t size, unsigned int flags);
};
