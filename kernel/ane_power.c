// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Power changes only through runtime PM and the domain driver: writing a power
 * word from here has reset the machine. Reading one is safe in any state, and
 * is the only proof that the engine is really on or off.
 */

#include <linux/bitfield.h>
#include <linux/delay.h>
#include <linux/mfd/syscon.h>
#include <linux/of.h>
#include <linux/pm_domain.h>
#include <linux/pm_runtime.h>
#include <linux/regmap.h>

#include "ane_device.h"
#include "ane_params.h"

#define PMGR_TARGET		GENMASK(3, 0)
#define PMGR_ACTUAL		GENMASK(7, 4)
#define PMGR_STATE_ON		0xf

/* The six words that must read "on" before the engine is touched. */
#define PMGR_ENGINE_FIRST	0xc000
#define PMGR_ENGINE_LAST	0xc028
#define PMGR_ENGINE_COUNT	6

#define ANE_MAX_DOMAIN_DEPTH	8
/* Parent domains follow asynchronously, which takes over 100 ms on a busy machine. */
#define ANE_POWER_OFF_MS	2000

static bool ane_is_engine_word(u32 offset)
{
	return offset >= PMGR_ENGINE_FIRST && offset <= PMGR_ENGINE_LAST;
}

static int ane_power_add_word(struct ane_power *power, struct device_node *domain)
{
	struct regmap *pmgr = syscon_node_to_regmap(domain->parent);
	u32 offset;

	if (IS_ERR(pmgr))
		return PTR_ERR(pmgr);
	if (of_property_read_u32(domain, "reg", &offset))
		return -EINVAL;
	for (unsigned int i = 0; i < power->word_count; i++)
		if (power->words[i].pmgr == pmgr && power->words[i].offset == offset)
			return 0;
	if (power->word_count == ANE_MAX_POWER_WORDS)
		return -E2BIG;
	power->words[power->word_count].pmgr = pmgr;
	power->words[power->word_count++].offset = offset;
	return 0;
}

/*
 * Notes each domain on a path from @consumer up to @top. Others are shared with
 * the rest of the chip, and stay on. Returns the number of such paths.
 */
static int ane_power_find_words(struct ane_power *power, struct device_node *consumer,
				struct device_node *top, int depth)
{
	struct device_node *domain;
	int paths = 0;

	if (depth > ANE_MAX_DOMAIN_DEPTH)
		return 0;
	for (int i = 0; (domain = of_parse_phandle(consumer, "power-domains", i)); i++) {
		int ret = domain == top ? 1 : ane_power_find_words(power, domain, top, depth + 1);

		if (ret > 0) {
			paths++;
			ret = ane_power_add_word(power, domain);
		}
		of_node_put(domain);
		if (ret < 0)
			return ret;
	}
	return paths;
}

int ane_power_init(struct ane_device *ane)
{
	struct device *dev = ane->dev;
	struct device_node *dart __free(device_node) = of_parse_phandle(dev->of_node, "iommus", 0);
	struct device_node *top __free(device_node) = of_parse_phandle(dart, "power-domains", 0);
	struct ane_power *power = &ane->power;
	struct dev_pm_domain_list *domains;
	int engine_words = 0, ret;

	ret = ane_power_find_words(power, dev->of_node, top, 0);
	if (ret < 0)
		return dev_err_probe(dev, ret, "cannot read the power domains\n");
	for (unsigned int i = 0; i < power->word_count; i++)
		engine_words += ane_is_engine_word(power->words[i].offset);
	if (engine_words != PMGR_ENGINE_COUNT)
		return dev_err_probe(dev, -EINVAL,
				     "power-domains reach %d of the engine's %d; use this driver's overlay\n",
				     engine_words, PMGR_ENGINE_COUNT);

	/* With more than one domain the bus attaches none. */
	ret = devm_pm_domain_attach_list(dev, NULL, &domains);
	if (ret < 0)
		return dev_err_probe(dev, ret, "cannot attach the power domains\n");

	ret = devm_pm_runtime_enable(dev);
	if (ret)
		return ret;
	pm_runtime_set_autosuspend_delay(dev, ane_params.autosuspend_ms);
	pm_runtime_use_autosuspend(dev);
	return 0;
}

int ane_power_get(struct ane_device *ane)
{
	int ret = 0;

	if (!ane->power.held) {
		ret = pm_runtime_resume_and_get(ane->dev);
		ane->power.held = !ret;
	}
	return ret;
}

void ane_power_put(struct ane_device *ane)
{
	if (!ane->power.held)
		return;
	ane->power.held = false;
	pm_runtime_mark_last_busy(ane->dev);
	pm_runtime_put_autosuspend(ane->dev);
}

bool ane_power_is_on(struct ane_device *ane)
{
	struct ane_power *power = &ane->power;
	u32 value;

	for (unsigned int i = 0; i < power->word_count; i++)
		if (ane_is_engine_word(power->words[i].offset) &&
		    (regmap_read(power->words[i].pmgr, power->words[i].offset, &value) ||
		     FIELD_GET(PMGR_ACTUAL, value) != PMGR_STATE_ON))
			return false;
	return true;
}

/* The target counts too, since automatic gating keeps a domain's state. */
static enum ane_cut ane_power_progress(struct ane_power *power)
{
	enum ane_cut cut = ANE_CUT_ALL;
	u32 value;

	for (unsigned int i = 0; i < power->word_count; i++) {
		if (!regmap_read(power->words[i].pmgr, power->words[i].offset, &value) &&
		    !(value & (PMGR_TARGET | PMGR_ACTUAL)))
			continue;
		if (ane_is_engine_word(power->words[i].offset))
			return ANE_CUT_NOTHING;
		cut = ANE_CUT_ENGINE;
	}
	return cut;
}

/*
 * Takes the whole block down, DARTs included, and says how far that went. The
 * task manager sits in a parent domain, so nothing less is sure to reset it.
 */
enum ane_cut ane_power_cut(struct ane_device *ane)
{
	const unsigned long deadline = jiffies + msecs_to_jiffies(ANE_POWER_OFF_MS);
	/* "on" in power/control must not cost the user a reboot. */
	const bool forbidden = !ane->dev->power.runtime_auto;
	enum ane_cut cut;
	bool late;

	lockdep_assert_held_write(&ane->darts.gate);
	if (forbidden)
		pm_runtime_allow(ane->dev);
	ane_power_put(ane);
	for (;;) {
		late = time_after(jiffies, deadline);
		pm_runtime_suspend(ane->dev);
		cut = ane_power_progress(&ane->power);
		if (cut == ANE_CUT_ALL || late)
			break;
		usleep_range(500, 1000);
	}
	/* This resumes the DARTs, which is fatal while they still hold a fault. */
	if (forbidden && (cut == ANE_CUT_ALL || !ane->darts.faulted))
		pm_runtime_forbid(ane->dev);
	return cut;
}
