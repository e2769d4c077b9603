/*
 * The part of NVML's binary interface that we call. NVIDIA's header cannot be shipped, so
 * `make test-integration` checks these declarations against it.
 */
#pragma once

enum nvml_result {
	NVML_OK = 0,
	NVML_INVALID_ARGUMENT = 2,
	NVML_NOT_SUPPORTED = 3,
	NVML_NO_PERMISSION = 4,
	NVML_NOT_FOUND = 6,
	NVML_INSUFFICIENT_SIZE = 7,
	NVML_DRIVER_NOT_LOADED = 9,
	NVML_FUNCTION_NOT_FOUND = 13,
	NVML_GPU_IS_LOST = 15,
	NVML_RESET_REQUIRED = 16,
	NVML_OPERATING_SYSTEM = 17,
	NVML_LIB_RM_VERSION_MISMATCH = 18,
	NVML_GPU_NOT_FOUND = 28,
};

#define NVML_TEXT_MAX 96
#define NVML_UNAVAILABLE (~0ULL)
#define NVML_NO_INSTANCE (~0U)
#define NVML_SENSOR_DIE 0U
#define NVML_DOMAIN_SM 1U
#define NVML_DOMAIN_MEMORY 2U
#define NVML_COMPUTE_SHARED 0U
#define NVML_COMPUTE_PROHIBITED 2U
#define NVML_EVENT_XID 0x8ULL
#define NVML_PEER_NVLINK 2U
#define NVML_PEER_OK 0U

enum nvml_slowdown {
	NVML_SLOW_POWER_CAP = 0x04,
	NVML_SLOW_HARDWARE = 0x08,
	NVML_SLOW_SYNC_BOOST = 0x10,
	NVML_SLOW_SOFTWARE_THERMAL = 0x20,
	NVML_SLOW_HARDWARE_THERMAL = 0x40,
	NVML_SLOW_POWER_BRAKE = 0x80,
};

struct nvml_device;
struct nvml_event_set;

struct nvml_pci {
	char legacy_bus_id[16];
	unsigned int domain, bus, device, device_id, subsystem_id;
	char bus_id[32];
};

struct nvml_memory_v1 {
	unsigned long long total, free, used;
};

struct nvml_memory_v2 {
	unsigned int version;
	unsigned long long total, reserved, free, used;
};

#define NVML_MEMORY_V2 ((unsigned int)sizeof(struct nvml_memory_v2) | 2U << 24)

struct nvml_utilization {
	unsigned int gpu, memory;
};

struct nvml_process_v1 {
	unsigned int pid;
	unsigned long long used_bytes;
};

struct nvml_process_v2 {
	unsigned int pid;
	unsigned long long used_bytes;
	unsigned int gpu_instance, compute_instance;
};

/* What the _v3 lists of drivers 535.43 to 535.86 hold in place of nvml_process_v2. */
struct nvml_process_early_535 {
	struct nvml_process_v2 v2;
	unsigned long long protected_bytes;
};

struct nvml_process_sample {
	unsigned int pid;
	unsigned long long timestamp_us;
	unsigned int sm, memory, encoder, decoder;
};

struct nvml_event {
	struct nvml_device *device;
	unsigned long long type, data;
	unsigned int gpu_instance, compute_instance;
};

/* X(member, symbol, parameters). The process lists, which come in three versions, are apart. */
#define NVML_FUNCTIONS(X)                                                                         \
	X(init, nvmlInit_v2, (void))                                                              \
	X(driver_version, nvmlSystemGetDriverVersion, (char *, unsigned int))                     \
	X(count, nvmlDeviceGetCount_v2, (unsigned int *))                                         \
	X(handle, nvmlDeviceGetHandleByIndex_v2, (unsigned int, struct nvml_device **))           \
	X(uuid, nvmlDeviceGetUUID, (struct nvml_device *, char *, unsigned int))                  \
	X(name, nvmlDeviceGetName, (struct nvml_device *, char *, unsigned int))                  \
	X(minor, nvmlDeviceGetMinorNumber, (struct nvml_device *, unsigned int *))                \
	X(pci, nvmlDeviceGetPciInfo_v3, (struct nvml_device *, struct nvml_pci *))                \
	X(mig_mode, nvmlDeviceGetMigMode, (struct nvml_device *, unsigned int *, unsigned int *)) \
	X(persistence, nvmlDeviceGetPersistenceMode, (struct nvml_device *, unsigned int *))      \
	X(compute_mode, nvmlDeviceGetComputeMode, (struct nvml_device *, unsigned int *))         \
	X(peer_status, nvmlDeviceGetP2PStatus,                                                    \
	  (struct nvml_device *, struct nvml_device *, unsigned int, unsigned int *))             \
	X(instance_slots, nvmlDeviceGetMaxMigDeviceCount, (struct nvml_device *, unsigned int *)) \
	X(instance, nvmlDeviceGetMigDeviceHandleByIndex,                                          \
	  (struct nvml_device *, unsigned int, struct nvml_device **))                            \
	X(gpu_instance, nvmlDeviceGetGpuInstanceId, (struct nvml_device *, unsigned int *))       \
	X(compute_instance, nvmlDeviceGetComputeInstanceId,                                       \
	  (struct nvml_device *, unsigned int *))                                                 \
	X(memory_v1, nvmlDeviceGetMemoryInfo, (struct nvml_device *, struct nvml_memory_v1 *))    \
	X(memory_v2, nvmlDeviceGetMemoryInfo_v2, (struct nvml_device *, struct nvml_memory_v2 *)) \
	X(utilization, nvmlDeviceGetUtilizationRates,                                             \
	  (struct nvml_device *, struct nvml_utilization *))                                      \
	X(energy, nvmlDeviceGetTotalEnergyConsumption,                                            \
	  (struct nvml_device *, unsigned long long *))                                           \
	X(power, nvmlDeviceGetPowerUsage, (struct nvml_device *, unsigned int *))                 \
	X(power_limit, nvmlDeviceGetEnforcedPowerLimit, (struct nvml_device *, unsigned int *))   \
	X(temperature, nvmlDeviceGetTemperature,                                                  \
	  (struct nvml_device *, unsigned int, unsigned int *))                                   \
	X(clock, nvmlDeviceGetClockInfo, (struct nvml_device *, unsigned int, unsigned int *))    \
	X(slowdowns, nvmlDeviceGetCurrentClocksEventReasons,                                      \
	  (struct nvml_device *, unsigned long long *))                                           \
	X(slowdowns_before_535, nvmlDeviceGetCurrentClocksThrottleReasons,                        \
	  (struct nvml_device *, unsigned long long *))                                           \
	X(events_new, nvmlEventSetCreate, (struct nvml_event_set **))                             \
	X(events_free, nvmlEventSetFree, (struct nvml_event_set *))                               \
	X(events_register, nvmlDeviceRegisterEvents,                                              \
	  (struct nvml_device *, unsigned long long, struct nvml_event_set *))                    \
	X(events_wait, nvmlEventSetWait_v2,                                                       \
	  (struct nvml_event_set *, struct nvml_event *, unsigned int))                           \
	X(process_samples, nvmlDeviceGetProcessUtilization,                                       \
	  (struct nvml_device *, struct nvml_process_sample *, unsigned int *,                    \
	   unsigned long long))
