/* What a GPU is. */
#include "base/text.h"
#include "nvml/call.h"

#define NVIDIA_PCI_VENDOR 0x10de
#define MODE_PROHIBITED 2
#define MODE_EXCLUSIVE_PROCESS 3

enum sim_result nvmlDeviceGetIndex(struct sim_device *device, unsigned int *index)
{
	struct call call;
	enum sim_result result = call_device(&call, device, index);

	if (result)
		return result;

	/* That of an instance counts within its card. */
	uint64_t peers = call.gpu->is_instance ? call.machine->gpus[call.gpu->parent].instances
					       : ~call.absent;

	*index = gpu_set_count(peers & (GPU_BIT(call.index) - 1));
	return SIM_SUCCESS;
}

enum sim_result nvmlDeviceGetUUID(struct sim_device *device, char *uuid, unsigned int size)
{
	struct call call;

	return call_device(&call, device, uuid) ?: call_return_text(call.gpu->id, uuid, size);
}

enum sim_result nvmlDeviceGetName(struct sim_device *device, char *name, unsigned int size)
{
	struct call call;

	return call_device(&call, device, name)
		       ?: call_return_text(call.gpu->model.name, name, size);
}

enum sim_result nvmlDeviceGetMinorNumber(struct sim_device *device, unsigned int *minor)
{
	struct call call;
	enum sim_result result = call_device(&call, device, minor);

	if (!result)
		*minor = call.gpu->minor;
	return result;
}

enum sim_result nvmlDeviceGetPciInfo_v3(struct sim_device *device, struct sim_pci *pci)
{
	struct call call;
	enum sim_result result = call_device(&call, device, pci);

	if (result)
		return result;

	const struct gpu *card = &call.machine->gpus[machine_card_of(call.machine, call.index)];

	*pci = (struct sim_pci){
		.domain = card->domain,
		.bus = card->bus,
		.device = card->device,
		.device_id = call.gpu->model.pci_device << 16 | NVIDIA_PCI_VENDOR,
		.subsystem_id = NVIDIA_PCI_VENDOR,
	};
	text_format(pci->short_bus_id, "%04X:%02X:%02X.0", pci->domain, pci->bus, pci->device);
	text_format(pci->bus_id, "%08X:%02X:%02X.0", pci->domain, pci->bus, pci->device);
	return SIM_SUCCESS;
}

enum sim_result nvmlDeviceGetCudaComputeCapability(struct sim_device *device, int *major,
						   int *minor)
{
	struct call call;
	enum sim_result result = call_device(&call, device, major && minor);

	if (result)
		return result;
	*major = (int)call.gpu->model.capability / 10;
	*minor = (int)call.gpu->model.capability % 10;
	return SIM_SUCCESS;
}

enum sim_result nvmlDeviceGetPersistenceMode(struct sim_device *device, unsigned int *enabled)
{
	struct call call;
	enum sim_result result = call_device(&call, device, enabled);

	if (!result)
		*enabled = !call.machine->has_display;
	return result;
}

enum sim_result nvmlDeviceGetComputeMode(struct sim_device *device, unsigned int *mode)
{
	struct call call;
	enum sim_result result = call_device(&call, device, mode);

	if (!result)
		*mode = call.world.faults.prohibited & GPU_BIT(call.index)  ? MODE_PROHIBITED
			: call.world.faults.exclusive & GPU_BIT(call.index) ? MODE_EXCLUSIVE_PROCESS
									    : 0;
	return result;
}

/* Cards that are not linked reach each other in no way, as behind many a chipset. */
enum sim_result nvmlDeviceGetP2PStatus(struct sim_device *device, struct sim_device *peer,
				       unsigned int capability, unsigned int *status)
{
	struct call first, second;
	enum sim_result result =
		call_device(&first, device, status) ?: call_device(&second, peer, true);

	if (result)
		return result;

	bool linked = first.gpu->fabric && first.gpu->fabric == second.gpu->fabric;

	*status = linked && capability <= SIM_P2P_NVLINK ? SIM_P2P_OK : SIM_P2P_NOT_SUPPORTED;
	return SIM_SUCCESS;
}
