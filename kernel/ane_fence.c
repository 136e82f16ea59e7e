// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * The fence of a job. It is this one that leaves the driver, never drm_sched's,
 * which points into the device. This one points at nothing but its ops, so it
 * can outlive the client, the device and, where the kernel allows, the module.
 */

#include <linux/module.h>
#include <linux/slab.h>

#include "ane_fence.h"

static const char *ane_fence_name(struct dma_fence *fence)
{
	return "ane";
}

#ifdef ANE_HAS_INDEPENDENT_FENCES

static const struct dma_fence_ops ane_fence_ops = {
	.get_driver_name = ane_fence_name,
	.get_timeline_name = ane_fence_name,
};

/* The ops are forgotten at the signal. A lock of ours would keep its lockdep class here. */
struct dma_fence *ane_fence_create(u64 context, u64 seqno)
{
	struct dma_fence *fence = kzalloc(sizeof(*fence), GFP_KERNEL_ACCOUNT);

	if (fence)
		dma_fence_init(fence, &ane_fence_ops, NULL, context, seqno);
	return fence;
}

#else

struct ane_fence {
	struct dma_fence base;
	spinlock_t lock; /* the fence's own */
};

static void ane_fence_release(struct dma_fence *fence)
{
	dma_fence_free(fence);
	/* The module's exit waits for this reader. */
	rcu_read_lock();
	module_put(THIS_MODULE);
	rcu_read_unlock();
}

static const struct dma_fence_ops ane_fence_ops = {
	.get_driver_name = ane_fence_name,
	.get_timeline_name = ane_fence_name,
	.release = ane_fence_release,
};

/* Older kernels keep a fence's ops for good, so each pins the module. */
struct dma_fence *ane_fence_create(u64 context, u64 seqno)
{
	struct ane_fence *fence = kzalloc(sizeof(*fence), GFP_KERNEL_ACCOUNT);

	if (!fence)
		return NULL;
	__module_get(THIS_MODULE);
	spin_lock_init(&fence->lock);
	dma_fence_init(&fence->base, &ane_fence_ops, &fence->lock, context, seqno);
	return &fence->base;
}

#endif
