/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#ifndef ANE_DEVICE_H
#define ANE_DEVICE_H

#include <linux/dma-mapping.h>
#include <linux/rwsem.h>

#include <drm/drm_device.h>
#include <drm/gpu_scheduler.h>

#include "ane_boost.h"
#include "ane_clock.h"
#include "ane_dart.h"
#include "ane_dump.h"
#include "ane_engine.h"
#include "ane_power.h"

/**
 * struct ane_soc - What differs between chips.
 * @id: The number in the compatible.
 * @generation: Descriptor format.
 * @slot_count: Number of slots.
 * @address_limit: DMA at or above this address fails.
 * @coherent: The engine snoops the CPU's caches.
 * @partial_reset_works: The engine can be trusted after a power cycle that did
 *	not reach its parent domains.
 * @ops: How to drive the engine.
 */
struct ane_soc {
	u32 id;
	u32 generation;
	u32 slot_count;
	u64 address_limit;
	bool coherent;
	bool partial_reset_works;
	const struct ane_engine_ops *ops;
};

struct ane_device {
	struct drm_device drm;
	struct device *dev;
	const struct ane_soc *soc;
	void __iomem *regs;

	struct ane_boost boost;
	struct ane_clock clock;
	struct ane_darts darts;
	struct ane_dump dump;
	struct ane_engine engine;
	struct ane_power power;
	struct drm_gpu_scheduler sched;

	/* Holds the self-test and, unless clients are isolated, everything else. */
	struct ane_space *kernel_space;
	bool isolated;

	struct device_dma_parameters import_parms;

	struct mutex clients_lock; /* guards clients, and the closing of their queues */
	struct list_head clients;

	/* Jobs between submission and the scheduler's last use of them. */
	atomic_t scheduled_jobs;
	atomic_t program_count;
	atomic_t mapping_count;
	atomic64_t mapped_bytes;
};

static inline struct ane_device *to_ane(struct drm_device *drm)
{
	return container_of(drm, struct ane_device, drm);
}

/* For work that may reclaim or take a reservation lock. It outlives every device. */
extern struct workqueue_struct *ane_cleanup_wq;

int ane_device_init(struct ane_device *ane);
void __iomem *ane_map_window(struct ane_device *ane, const struct resource *window);

#endif
