/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#ifndef BARE_ENGINE_H
#define BARE_ENGINE_H

#include <linux/platform_device.h>

#include "bare_drm.h"

#define BARE_DART_COUNT 3

struct bare_engine {
	void __iomem *regs;
	void __iomem *darts[BARE_DART_COUNT];
};

struct bare_launch {
	u32 bases[DRM_ANE_TILE_COUNT];
	u32 first_task, first_task_size, task_count;
};

int bare_engine_init(struct bare_engine *engine, struct platform_device *pdev);
int bare_engine_run(struct bare_engine *engine, const struct bare_launch *launch);

#endif
