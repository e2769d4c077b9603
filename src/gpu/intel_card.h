/* A GPU of the i915 or the xe driver, as sysfs shows it. Each driver has names of its own. */
#pragma once

#include "gpu/drm_clients.h"

struct intel_card {
	int fd; /* The PCI device's directory. */
	struct drm_gpu drm;
	bool is_xe;
	struct label primary; /* "cardN". */

	/* There is no power sensor, so power is the difference of two energies. */
	struct reading energy_uj, power_mw;
	int64_t metered_ns;
};

/* In order of PCI address. */
int intel_cards_find(struct intel_card **ret, size_t *ret_count);

void intel_card_describe(const struct intel_card *card, struct gpu *gpu);

/* Fills in what sysfs has for the snapshot's last GPU. Mainline kernels say nothing of memory. */
void intel_card_read(struct intel_card *card, unsigned int details, struct snapshot *snapshot);
