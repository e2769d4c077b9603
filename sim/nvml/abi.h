/*
 * The part of NVML that the stand-in exports, declared apart from the product so that one mistake
 * cannot be made on both sides. `make test-integration` checks it against NVIDIA's header.
 */
#pragma once

enum sim_result {
	SIM_SUCCESS = 0,
	SIM_UNINITIALIZED = 1,
	SIM_INVALID_ARGUMENT = 2,
	SIM_NOT_SUPPORTED = 3,
	SIM_NO_PERMISSION = 4,
	SIM_NOT_FOUND = 6,
	SIM_INSUFFICIENT_SIZE = 7,
	SIM_DRIVER_NOT_LOADED = 9,
	SIM_TIMEOUT = 10,
	SIM_GPU_IS_LOST = 15,
	SIM_LIB_RM_VERSION_MISMATCH = 18,
	SIM_ARGUMENT_VERSION_MISMATCH = 25,
	SIM_UNKNOWN = 999,
};

#define SIM_NOT_AVAILABLE (~0ULL)
#define SIM_NO_INSTANCE (~0U)
#define SIM_CLOCKS_IDLE 1ULL
#define SIM_CLOCKS_POWER_CAP 0x4ULL
#define SIM_CLOCKS_HARDWARE 0x8ULL
#define SIM_CLOCKS_SYNC_BOOST 0x10ULL
#define SIM_CLOCKS_THERMAL 0x20ULL
#define SIM_CLOCKS_POWER_BRAKE 0x80ULL
#define SIM_CLOCK_MEMORY 2U
#define SIM_EVENT_XID 8ULL
#define SIM_P2P_NVLINK 2U
#define SIM_P2P_OK 0U
#define SIM_P2P_NOT_SUPPORTED 5U
#define SIM_VERSION(type, number) ((unsigned int)sizeof(type) | (number) << 24)
#define SIM_MEMORY_V2 SIM_VERSION(struct sim_memory_v2, 2U)
#define SIM_DETAIL_LIST_V1 SIM_VERSION(struct sim_detail_list, 1U)

struct sim_device;
struct sim_event_set;

struct sim_pci {
	char short_bus_id[16];
	unsigned int domain, bus, device, device_id, subsystem_id;
	char bus_id[32];
};

struct sim_memory {
	unsigned long long total, free, used;
};

struct sim_memory_v2 {
	unsigned int version;
	unsigned long long total, reserved, free, used;
};

struct sim_bar1 {
	unsigned long long total, free, used;
};

struct sim_utilization {
	unsigned int gpu, memory;
};

/* Each of the three forms of a process starts with the one before. */
struct sim_process_v1 {
	unsigned int pid;
	unsigned long long used;
};

struct sim_process_v2 {
	unsigned int pid;
	unsigned long long used;
	unsigned int gpu_instance, compute_instance;
};

struct sim_detail {
	unsigned int pid;
	unsigned long long used;
	unsigned int gpu_instance, compute_instance;
	unsigned long long protected_used;
};

struct sim_detail_list {
	unsigned int version, mode, count;
	struct sim_detail *entries;
};

struct sim_sample {
	unsigned int pid;
	unsigned long long timestamp_us;
	unsigned int sm, memory, encoder, decoder;
};

struct sim_event {
	struct sim_device *device;
	unsigned long long type, data;
	unsigned int gpu_instance, compute_instance;
};

struct sim_protected_memory {
	unsigned long long protected_kib, unprotected_kib;
};

#define SIM_PROCESS_LISTS(X, list)                                                   \
	X(list, (struct sim_device *, unsigned int *, struct sim_process_v1 *))      \
	X(list##_v2, (struct sim_device *, unsigned int *, struct sim_process_v2 *)) \
	X(list##_v3, (struct sim_device *, unsigned int *, struct sim_process_v2 *))

/* X(symbol, parameters), for each function that returns a result code. */
#define SIM_FUNCTIONS(X)                                                                          \
	X(nvmlInit, (void))                                                                       \
	X(nvmlInit_v2, (void))                                                                    \
	X(nvmlInitWithFlags, (unsigned int))                                                      \
	X(nvmlShutdown, (void))                                                                   \
	X(nvmlSystemGetDriverVersion, (char *, unsigned int))                                     \
	X(nvmlSystemGetCudaDriverVersion, (int *))                                                \
	X(nvmlDeviceGetCount_v2, (unsigned int *))                                                \
	X(nvmlDeviceGetHandleByIndex_v2, (unsigned int, struct sim_device **))                    \
	X(nvmlDeviceGetHandleByUUID, (const char *, struct sim_device **))                        \
	X(nvmlDeviceGetHandleByPciBusId_v2, (const char *, struct sim_device **))                 \
	X(nvmlDeviceGetIndex, (struct sim_device *, unsigned int *))                              \
	X(nvmlDeviceGetUUID, (struct sim_device *, char *, unsigned int))                         \
	X(nvmlDeviceGetName, (struct sim_device *, char *, unsigned int))                         \
	X(nvmlDeviceGetMinorNumber, (struct sim_device *, unsigned int *))                        \
	X(nvmlDeviceGetPciInfo_v3, (struct sim_device *, struct sim_pci *))                       \
	X(nvmlDeviceGetCudaComputeCapability, (struct sim_device *, int *, int *))                \
	X(nvmlDeviceGetPersistenceMode, (struct sim_device *, unsigned int *))                    \
	X(nvmlDeviceGetComputeMode, (struct sim_device *, unsigned int *))                        \
	X(nvmlDeviceGetP2PStatus,                                                                 \
	  (struct sim_device *, struct sim_device *, unsigned int, unsigned int *))               \
	X(nvmlDeviceGetMigMode, (struct sim_device *, unsigned int *, unsigned int *))            \
	X(nvmlDeviceGetMaxMigDeviceCount, (struct sim_device *, unsigned int *))                  \
	X(nvmlDeviceGetMigDeviceHandleByIndex,                                                    \
	  (struct sim_device *, unsigned int, struct sim_device **))                              \
	X(nvmlDeviceIsMigDeviceHandle, (struct sim_device *, unsigned int *))                     \
	X(nvmlDeviceGetDeviceHandleFromMigDeviceHandle,                                           \
	  (struct sim_device *, struct sim_device **))                                            \
	X(nvmlDeviceGetGpuInstanceId, (struct sim_device *, unsigned int *))                      \
	X(nvmlDeviceGetComputeInstanceId, (struct sim_device *, unsigned int *))                  \
	X(nvmlEventSetCreate, (struct sim_event_set **))                                          \
	X(nvmlEventSetFree, (struct sim_event_set *))                                             \
	X(nvmlDeviceGetSupportedEventTypes, (struct sim_device *, unsigned long long *))          \
	X(nvmlDeviceRegisterEvents,                                                               \
	  (struct sim_device *, unsigned long long, struct sim_event_set *))                      \
	X(nvmlEventSetWait_v2, (struct sim_event_set *, struct sim_event *, unsigned int))        \
	X(nvmlDeviceGetMemoryInfo, (struct sim_device *, struct sim_memory *))                    \
	X(nvmlDeviceGetMemoryInfo_v2, (struct sim_device *, struct sim_memory_v2 *))              \
	X(nvmlDeviceGetConfComputeMemSizeInfo,                                                    \
	  (struct sim_device *, struct sim_protected_memory *))                                   \
	X(nvmlDeviceGetUtilizationRates, (struct sim_device *, struct sim_utilization *))         \
	X(nvmlDeviceGetEncoderUtilization, (struct sim_device *, unsigned int *, unsigned int *)) \
	X(nvmlDeviceGetDecoderUtilization, (struct sim_device *, unsigned int *, unsigned int *)) \
	X(nvmlDeviceGetTotalEnergyConsumption, (struct sim_device *, unsigned long long *))       \
	X(nvmlDeviceGetPowerUsage, (struct sim_device *, unsigned int *))                         \
	X(nvmlDeviceGetEnforcedPowerLimit, (struct sim_device *, unsigned int *))                 \
	X(nvmlDeviceGetTemperature, (struct sim_device *, unsigned int, unsigned int *))          \
	X(nvmlDeviceGetPowerManagementLimit, (struct sim_device *, unsigned int *))               \
	X(nvmlDeviceGetDisplayActive, (struct sim_device *, unsigned int *))                      \
	X(nvmlDeviceGetPerformanceState, (struct sim_device *, unsigned int *))                   \
	X(nvmlDeviceGetBAR1MemoryInfo, (struct sim_device *, struct sim_bar1 *))                  \
	X(nvmlDeviceGetDriverModel, (struct sim_device *, unsigned int *, unsigned int *))        \
	X(nvmlDeviceGetTotalEccErrors,                                                            \
	  (struct sim_device *, unsigned int, unsigned int, unsigned long long *))                \
	X(nvmlDeviceGetFanSpeed, (struct sim_device *, unsigned int *))                           \
	X(nvmlDeviceGetClockInfo, (struct sim_device *, unsigned int, unsigned int *))            \
	X(nvmlDeviceGetCurrentClocksThrottleReasons, (struct sim_device *, unsigned long long *)) \
	X(nvmlDeviceGetCurrentClocksEventReasons, (struct sim_device *, unsigned long long *))    \
	X(nvmlDeviceGetProcessUtilization,                                                        \
	  (struct sim_device *, struct sim_sample *, unsigned int *, unsigned long long))         \
	X(nvmlDeviceGetRunningProcessDetailList, (struct sim_device *, struct sim_detail_list *)) \
	SIM_PROCESS_LISTS(X, nvmlDeviceGetComputeRunningProcesses)                                \
	SIM_PROCESS_LISTS(X, nvmlDeviceGetGraphicsRunningProcesses)                               \
	SIM_PROCESS_LISTS(X, nvmlDeviceGetMPSComputeRunningProcesses)
