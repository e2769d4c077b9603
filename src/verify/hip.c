/* HIP, from ROCm 5 on. */
#include <string.h>

#include "gpu/pci.h"
#include "verify/runtime.h"

#define bind_symbol(symbol, needed) runtime_bind(library, hip, symbol, needed)
#define call(...) runtime_call(library, hip, __VA_ARGS__)

static void hip_bind(struct runtime_library *library)
{
	bind_symbol(hipInit, true);
	bind_symbol(hipGetErrorName, true);
	bind_symbol(hipGetDeviceCount, true);
	bind_symbol(hipDeviceGetUuid, false); /* From ROCm 5.2. */
	bind_symbol(hipDeviceGetPCIBusId, true);
	bind_symbol(hipSetDevice, true);
	bind_symbol(hipDeviceSynchronize, true);
	bind_symbol(hipMalloc, true);
	bind_symbol(hipMemset, true);
	bind_symbol(hipHostMalloc, true);
}

static const char *hip_name_code(const struct runtime_library *library, int code)
{
	return library->hip.hipGetErrorName(code);
}

static int hip_start(struct runtime_library *library, int *ret_count)
{
	return call(hipInit, 0) ?: call(hipGetDeviceCount, ret_count);
}

/* Its UUID is text: the hex digits of the chip's unique id, where the chip has one. */
static void read_uuid(struct runtime_library *library, int ordinal, struct runtime_device *ret)
{
	struct runtime_uuid uuid = { 0 };

	if (!library->hip.hipDeviceGetUuid || call(hipDeviceGetUuid, &uuid, ordinal))
		return;
	text_format(ret->uuid, "%.*s", (int)sizeof(uuid.bytes), uuid.bytes);
	if (strspn(ret->uuid, "0123456789abcdef") != sizeof(uuid.bytes))
		ret->uuid[0] = '\0';
}

static int hip_identify(struct runtime_library *library, int ordinal, struct runtime_device *ret)
{
	char address[32] = "";
	int code = call(hipDeviceGetPCIBusId, address, sizeof(address) - 1, ordinal);

	if (code)
		return code;
	ret->pci.known = pci_parse(address, &ret->pci.value) == 0;
	read_uuid(library, ordinal, ret);
	return RUNTIME_OK;
}

static int hip_select(struct runtime_library *library, int ordinal)
{
	return call(hipSetDevice, ordinal);
}

static int hip_fill(struct runtime_library *library, size_t size)
{
	void *pointer = NULL;
	int code = call(hipMalloc, &pointer, size);

	code = code ?: call(hipMemset, pointer, 1, size);
	return code ?: call(hipDeviceSynchronize);
}

static int hip_pin(struct runtime_library *library, void **ret, size_t size, unsigned int flags)
{
	return call(hipHostMalloc, ret, size, flags);
}

const struct runtime hip_runtime = {
	.name = "HIP",
	.vendor = "amd",
	.sonames = (const char *const[]){ "libamdhip64.so.7", "libamdhip64.so.6",
					  "libamdhip64.so.5", "libamdhip64.so", NULL },
	.variables = (const char *const[]){ "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES",
					    "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", NULL },
	.home = "/opt/rocm",
	.home_variable = "ROCM_PATH",
	.remedy =
		"libamdhip64 comes with ROCm: see that rocminfo lists the GPUs, and set ROCM_PATH "
		"if ROCm is not in /opt/rocm",
	.pin_call = "hipHostMalloc",
	.leaves_tokens = true,
	.edges_are_known = true,
	.bind = hip_bind,
	.name_code = hip_name_code,
	.start = hip_start,
	.identify = hip_identify,
	.select = hip_select,
	.fill = hip_fill,
	.pin = hip_pin,
};
