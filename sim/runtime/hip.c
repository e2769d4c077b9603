/* libamdhip64: any call starts it, and a device gets its queue when it is first given work. */
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "runtime/memory.h"

#define HIP_VERSION 70051831

static _Thread_local int current;

static enum outcome start(void)
{
	return session_start(VENDOR_AMD);
}

static enum outcome give_int(int *ret, int value)
{
	if (!ret)
		return OUTCOME_INVALID_VALUE;
	*ret = value;
	return OUTCOME_SUCCESS;
}

enum outcome hipInit(unsigned int flags)
{
	return flags ? OUTCOME_INVALID_VALUE : start();
}

enum outcome hipRuntimeGetVersion(int *ret)
{
	return give_int(ret, HIP_VERSION);
}

const char *hipGetErrorName(enum outcome outcome)
{
	switch (outcome) {
	case OUTCOME_SUCCESS:
		return "hipSuccess";
	case OUTCOME_INVALID_VALUE:
		return "hipErrorInvalidValue";
	case OUTCOME_OUT_OF_MEMORY:
		return "hipErrorOutOfMemory";
	case OUTCOME_NOT_INITIALIZED:
		return "hipErrorNotInitialized";
	case OUTCOME_NO_DEVICE:
		return "hipErrorNoDevice";
	case OUTCOME_INVALID_DEVICE:
		return "hipErrorInvalidDevice";
	default:
		return "hipErrorUnknown";
	}
}

enum outcome hipGetDeviceCount(int *ret)
{
	enum outcome outcome = start();

	return give_int(ret, outcome ? 0 : session_device_count()) ?: outcome;
}

enum outcome hipDeviceGet(int *ret, int ordinal)
{
	return start() ?: session_check_device(ordinal) ?: give_int(ret, ordinal);
}

enum outcome hipDeviceGetName(char *buffer, int size, int device)
{
	return start() ?: session_get_name(buffer, size, device);
}

/* The sixteen bytes are the hex digits of ROCr's name for it, as text. */
enum outcome hipDeviceGetUuid(struct sim_uuid *ret, int device)
{
	enum outcome outcome = start() ?: session_check_device(device);
	char digits[sizeof(ret->bytes) + 1] = "XX";

	if (outcome || !ret)
		return outcome ?: OUTCOME_INVALID_VALUE;
	if (session_gpu(device)->unique_id)
		text_format(digits, "%016" PRIx64, session_gpu(device)->unique_id);
	memcpy(ret->bytes, digits, sizeof(ret->bytes));
	return OUTCOME_SUCCESS;
}

enum outcome hipDeviceGetPCIBusId(char *buffer, int size, int device)
{
	return start() ?: session_get_address(buffer, size, device);
}

enum outcome hipSetDevice(int device)
{
	enum outcome outcome = start() ?: session_check_device(device);

	if (!outcome)
		current = device;
	return outcome;
}

enum outcome hipGetDevice(int *ret)
{
	return start() ?: give_int(ret, current);
}

enum outcome hipDeviceSynchronize(void)
{
	return start();
}

enum outcome hipMemGetInfo(size_t *ret_free, size_t *ret_total)
{
	return start() ?: memory_get_info(current, ret_free, ret_total);
}

enum outcome hipMalloc(void **ret, size_t size)
{
	uintptr_t address = 0;
	enum outcome outcome = start();

	if (outcome || !ret)
		return outcome ?: OUTCOME_INVALID_VALUE;
	if (size)
		outcome = session_enter(current) ?: memory_allocate(current, size, &address);
	memcpy(ret, &address, sizeof(*ret));
	return outcome;
}

enum outcome hipFree(void *pointer)
{
	return start() ?: memory_free((uintptr_t)pointer, false);
}

enum outcome hipMemset(void *pointer, int value, size_t size)
{
	(void)value;
	return start() ?: memory_check_range((uintptr_t)pointer, size);
}

/* Bits that it does not know pass. */
enum outcome hipHostMalloc(void **ret, size_t size, unsigned int flags)
{
	return start()
		       ?: memory_pin(ret, size,
				     !(flags & SIM_HIP_COHERENT && flags & SIM_HIP_NON_COHERENT));
}

enum outcome hipHostFree(void *pointer)
{
	return start() ?: memory_free((uintptr_t)pointer, true);
}
