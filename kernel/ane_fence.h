/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#ifndef ANE_FENCE_H
#define ANE_FENCE_H

#include <linux/dma-fence.h>

struct dma_fence *ane_fence_create(u64 context, u64 seqno);

#endif
