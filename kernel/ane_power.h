/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#ifndef ANE_POWER_H
#define ANE_POWER_H

#include <linux/types.h>
#include <linux/workqueue.h>

#define ANE_MAX_POWER_WORDS 16

struct ane_device;
struct regmap;

struct ane_power {
	/* The state of each domain that a power cut takes down. Only ever read. */
	struct {
		struct regmap *pmgr;
		u32 offset;
		/* It is the engine's own, and not a parent. */
		bool engine;
	} words[ANE_MAX_POWER_WORDS];
	unsigned int word_count;

	struct dev_pm_domain_list *domains;
	/* Where the power is sequenced: how many of those we hold. */
	unsigned int domains_held;
	void __iomem *gate;
	/* Sees to it that the DARTs' domains follow a runtime suspend. */
	struct delayed_work idle_check;
	atomic_t idle_checks_left;

	/* The one runtime PM reference, which covers all queued work. */
	bool held;
};

/* How far a power cut went. */
enum ane_cut {
	ANE_CUT_NOTHING,
	/* The engine's own domains, which stops its DMA. */
	ANE_CUT_ENGINE,
	/* All that a reset needs: on M1 their parents too, for the task manager and the DARTs. */
	ANE_CUT_ALL,
};

int ane_power_init(struct ane_device *ane);
int ane_power_get(struct ane_device *ane);
void ane_power_put(struct ane_device *ane);
void ane_power_domains_on(struct ane_device *ane);
void ane_power_domains_off(struct ane_device *ane);
void ane_power_check_soon(struct ane_device *ane);
int ane_power_open_gate(struct ane_device *ane);
void ane_power_close_gate(struct ane_device *ane);
bool ane_power_is_on(struct ane_device *ane);
enum ane_cut ane_power_cut(struct ane_device *ane);

#endif
