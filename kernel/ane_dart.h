/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#ifndef ANE_DART_H
#define ANE_DART_H

#include <linux/rwsem.h>
#include <linux/types.h>

#define ANE_DART_COUNT 3

struct ane_device;
struct ane_space;
struct device;

/* Offsets of the error registers. */
struct ane_dart_layout {
	u32 error, address_low, address_high;
	/* If not 0, the engine outlives a fault, which is then cleared here too. */
	u32 error_streams;
};

extern const struct ane_dart_layout ane_dart_t8020, ane_dart_t8110;

struct ane_darts {
	struct device *devices[ANE_DART_COUNT];
	void __iomem *regs[ANE_DART_COUNT];
	int irqs[ANE_DART_COUNT];

	/* These belong to the engine's worker. */
	bool masked;
	bool faulted;
	u32 errors[ANE_DART_COUNT];
	u64 addresses[ANE_DART_COUNT];
	struct ane_space *attached;

	/*
	 * A map or unmap wakes the DARTs, so it reads this and recovery writes it.
	 * Fences wait for recovery, so no holder may reclaim memory.
	 */
	struct rw_semaphore gate;
	/* The DARTs must not be woken, and the engine does no DMA. Under @gate. */
	bool untouchable;
};

int ane_darts_init(struct ane_device *ane);
void ane_darts_mask(struct ane_device *ane, bool masked);
bool ane_darts_faulted(struct ane_device *ane);
u64 ane_darts_fault_address(struct ane_device *ane);
void ane_darts_clear_fault(struct ane_device *ane);
void ane_darts_forget_fault(struct ane_device *ane);

#endif
