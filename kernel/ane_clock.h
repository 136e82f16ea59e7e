/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#ifndef ANE_CLOCK_H
#define ANE_CLOCK_H

#include <linux/types.h>

#define ANE_CLOCK_MAX_LEVEL 5

struct ane_device;

struct ane_clock {
	/* NULL unless the device tree describes them. */
	void __iomem *dvfs, *ptd;
	unsigned int level;
	/* Why the last attempt left the clock alone, or NULL. */
	const char *obstacle;
};

int ane_clock_init(struct ane_device *ane);
void ane_clock_raise(struct ane_device *ane);
void ane_clock_release(struct ane_device *ane);

#endif
