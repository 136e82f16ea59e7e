/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#ifndef ANE_BOOST_H
#define ANE_BOOST_H

#include <linux/workqueue.h>

struct ane_device;

struct ane_boost {
	struct delayed_work work;
	/* When a job last came or went, in jiffies. */
	unsigned long last_use;
	/* One for each CPU; those that lead a cpufreq policy are used. */
	struct ane_boost_request *requests;
	bool raised;
};

int ane_boost_init(struct ane_device *ane);
void ane_boost_touch(struct ane_device *ane);

#endif
