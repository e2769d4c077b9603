/* libcuda.so.1: nothing works before cuInit(), and memory needs a current context. */
#include <ctype.h>
#include <pthread.h>
#include <string.h>

#include "runtime/memory.h"

#define CUDA_VERSION 13000

/* A device's primary context. A handle is the address of one. */
struct sim_context {
	atomic_uint users;
};

static pthread_mutex_t contexts_lock = PTHREAD_MUTEX_INITIALIZER;
static struct sim_context contexts[GPU_MAX];
static _Thread_local struct sim_context *current;

static enum outcome check_given(const void *pointer)
{
	return pointer ? OUTCOME_SUCCESS : OUTCOME_INVALID_VALUE;
}

static enum outcome check_context(void)
{
	return session_check()
		       ?: (current && current->users ? OUTCOME_SUCCESS : OUTCOME_INVALID_CONTEXT);
}

static int current_device(void)
{
	return (int)(current - contexts);
}

static enum outcome give_int(int *ret, int value)
{
	if (ret)
		*ret = value;
	return check_given(ret);
}

enum outcome cuInit(unsigned int flags)
{
	return flags ? OUTCOME_INVALID_VALUE : session_start(VENDOR_NVIDIA);
}

enum outcome cuDriverGetVersion(int *ret)
{
	return give_int(ret, CUDA_VERSION);
}

enum outcome cuGetErrorName(enum outcome outcome, const char **ret)
{
	static const struct {
		enum outcome outcome;
		const char *name;
	} names[] = {
		{ OUTCOME_SUCCESS, "CUDA_SUCCESS" },
		{ OUTCOME_INVALID_VALUE, "CUDA_ERROR_INVALID_VALUE" },
		{ OUTCOME_OUT_OF_MEMORY, "CUDA_ERROR_OUT_OF_MEMORY" },
		{ OUTCOME_NOT_INITIALIZED, "CUDA_ERROR_NOT_INITIALIZED" },
		{ OUTCOME_NO_DEVICE, "CUDA_ERROR_NO_DEVICE" },
		{ OUTCOME_INVALID_DEVICE, "CUDA_ERROR_INVALID_DEVICE" },
		{ OUTCOME_INVALID_CONTEXT, "CUDA_ERROR_INVALID_CONTEXT" },
		{ OUTCOME_DRIVER_MISMATCH, "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH" },
		{ OUTCOME_UNKNOWN, "CUDA_ERROR_UNKNOWN" },
	};

	if (!ret)
		return OUTCOME_INVALID_VALUE;
	*ret = NULL;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (names[i].outcome == outcome)
			*ret = names[i].name;
	return check_given(*ret);
}

enum outcome cuDeviceGetCount(int *ret)
{
	return session_check() ?: give_int(ret, session_device_count());
}

enum outcome cuDeviceGet(int *ret, int ordinal)
{
	return session_check_device(ordinal) ?: give_int(ret, ordinal);
}

enum outcome cuDeviceGetName(char *buffer, int size, int device)
{
	return session_get_name(buffer, size, device);
}

static enum outcome give_uuid(struct sim_uuid *ret, const struct gpu *gpu)
{
	const char *digits = gpu->id + strlen("GPU-");

	for (size_t i = 0; ret && i < sizeof(ret->bytes); i++) {
		digits += *digits == '-';

		char pair[3] = { 0 };

		digits += strlen(strncat(pair, digits, 2));
		ret->bytes[i] = (char)strtoul(pair, NULL, 16);
	}
	return check_given(ret);
}

/* Only the second version tells a MIG instance from its card. */
enum outcome cuDeviceGetUuid(struct sim_uuid *ret, int device)
{
	return session_check_device(device) ?: give_uuid(ret, session_card(device));
}

enum outcome cuDeviceGetUuid_v2(struct sim_uuid *ret, int device)
{
	return session_check_device(device) ?: give_uuid(ret, session_gpu(device));
}

enum outcome cuDeviceGetPCIBusId(char *buffer, int size, int device)
{
	enum outcome outcome = session_get_address(buffer, size, device);

	for (; !outcome && *buffer; buffer++)
		*buffer = (char)toupper((unsigned char)*buffer);
	return outcome;
}

enum outcome cuDeviceTotalMem_v2(size_t *ret, int device)
{
	return session_check_device(device) ?: check_given(ret) ?: memory_get_info(device, NULL, ret);
}

enum outcome cuDevicePrimaryCtxRetain(struct sim_context **ret, int device)
{
	enum outcome outcome = session_check_device(device) ?: check_given(ret);

	if (outcome)
		return outcome;
	pthread_mutex_lock(&contexts_lock);
	outcome = session_enter(device);
	if (!outcome) {
		contexts[device].users++;
		*ret = &contexts[device];
	}
	pthread_mutex_unlock(&contexts_lock);
	return outcome;
}

enum outcome cuDevicePrimaryCtxRelease_v2(int device)
{
	enum outcome outcome = session_check_device(device);

	if (outcome)
		return outcome;
	pthread_mutex_lock(&contexts_lock);
	if (!contexts[device].users) {
		outcome = OUTCOME_INVALID_CONTEXT;
	} else if (--contexts[device].users == 0) {
		memory_forget(device);
		outcome = session_leave(device);
	}
	pthread_mutex_unlock(&contexts_lock);
	return outcome;
}

enum outcome cuDevicePrimaryCtxRelease(int device)
{
	return cuDevicePrimaryCtxRelease_v2(device);
}

enum outcome cuDevicePrimaryCtxGetState(int device, unsigned int *ret_flags, int *ret_active)
{
	enum outcome outcome = session_check_device(device) ?: check_given(ret_flags);

	if (outcome)
		return outcome;
	*ret_flags = 0;
	return give_int(ret_active, contexts[device].users > 0);
}

enum outcome cuCtxSetCurrent(struct sim_context *context)
{
	uintptr_t device = ((uintptr_t)context - (uintptr_t)contexts) / sizeof(*context);
	enum outcome outcome = session_check();

	if (outcome)
		return outcome;
	if (context && device >= (uintptr_t)session_device_count())
		return OUTCOME_INVALID_CONTEXT;
	current = context;
	return OUTCOME_SUCCESS;
}

enum outcome cuCtxGetCurrent(struct sim_context **ret)
{
	enum outcome outcome = session_check() ?: check_given(ret);

	if (!outcome)
		*ret = current;
	return outcome;
}

enum outcome cuCtxGetDevice(int *ret)
{
	return check_context() ?: give_int(ret, current_device());
}

enum outcome cuCtxSynchronize(void)
{
	return check_context();
}

enum outcome cuMemGetInfo_v2(size_t *ret_free, size_t *ret_total)
{
	return check_context() ?: memory_get_info(current_device(), ret_free, ret_total);
}

enum outcome cuMemAlloc_v2(unsigned long long *ret, size_t size)
{
	uintptr_t address = 0;
	enum outcome outcome = check_context() ?: check_given(size ? ret : NULL);

	outcome = outcome ?: memory_allocate(current_device(), size, &address);
	if (ret && !outcome)
		*ret = address;
	return outcome;
}

enum outcome cuMemFree_v2(unsigned long long address)
{
	return session_check() ?: memory_free(address, false);
}

enum outcome cuMemsetD8_v2(unsigned long long address, unsigned char value, size_t size)
{
	(void)value;
	return check_context() ?: memory_check_range(address, size);
}

enum outcome cuMemHostAlloc(void **ret, size_t size, unsigned int flags)
{
	return check_context() ?: memory_pin(ret, size, !(flags & ~SIM_CUDA_HOST_FLAGS));
}

enum outcome cuMemFreeHost(void *pointer)
{
	return session_check() ?: memory_free((uintptr_t)pointer, true);
}
