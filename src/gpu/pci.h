/* PCI addresses, as numbers: NVML, sysfs and people each spell them differently. */
#pragma once

#include "base/quantity.h"

static inline uint64_t pci_address(uint32_t domain, uint32_t bus, uint32_t device,
				   uint32_t function)
{
	return (uint64_t)domain << 16 | (bus & 0xff) << 8 | (device & 0x1f) << 3 | (function & 7);
}

/* [DOMAIN:]BUS:DEVICE.FUNCTION, in hex. */
int pci_parse(const char *string, uint64_t *ret);

/* As sysfs spells it. */
struct label pci_format(uint64_t address);
