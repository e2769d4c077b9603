/* Who is on an NVIDIA GPU or MIG instance, and how much of it they use. */
#pragma once

#include "gpu/nvml_library.h"
#include "gpu/snapshot.h"

/* Those that return an int give an nvml_result. Those that take a snapshot fill in its last GPU. */
int nvidia_read_memory(struct nvml_library *nvml, struct nvml_device *handle, struct gpu *gpu);
int nvidia_read_use(struct nvml_library *nvml, struct nvml_device *handle,
		    struct snapshot *snapshot);

/* After nvidia_read_use(). @last_us is where the previous call left off, or 0. */
void nvidia_read_loads(struct nvml_library *nvml, struct nvml_device *handle,
		       unsigned long long *last_us, struct snapshot *snapshot);

/* What the compute processes on @handle are known to take up. */
uint64_t nvidia_listed_bytes(struct nvml_library *nvml, struct nvml_device *handle);
