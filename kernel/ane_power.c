// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Power changes only through runtime PM and the domain driver: writing a power
 * word from here has reset the machine. Reading one is safe in any state, and
 * is the only proof that the engine is really on or off.
 */

#include <linux/bitfield.h>
#include <linux/delay.h>
#include <linux/devm-helpers.h>
#include <linux/iopoll.h>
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

/* An M1's words that must read "on" before the engine is touched. */
#define PMGR_M1_ENGINE_FIRST	0xc000
#define PMGR_M1_ENGINE_LAST	0xc028

#define GATE_CLOSED		GENMASK(29, 28)
#define GATE_TIMEOUT_US		100000

#define ANE_MAX_DOMAIN_DEPTH	8
/* Parent domains follow asynchronously, which takes over 100 ms on a busy machine. */
#define ANE_POWER_OFF_MS	2000
#define ANE_POLLS_PER_RETRY	16
#define ANE_IDLE_CHECK_MS	250
#define ANE_IDLE_CHECKS		(ANE_POWER_OFF_MS / ANE_IDLE_CHECK_MS)

static void ane_power_check_idle(struct work_struct *work);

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

static int ane_power_find_m1_words(struct ane_power *power, struct device_node *engine)
{
	struct device_node *dart __free(device_node) = of_parse_phandle(engine, "iommus", 0);
	struct device_node *top __free(device_node) = of_parse_phandle(dart, "power-domains", 0);
	int ret = ane_power_find_words(power, engine, top, 0);

	for (unsigned int i = 0; i < power->word_count; i++)
		power->words[i].engine = power->words[i].offset >= PMGR_M1_ENGINE_FIRST &&
					 power->words[i].offset <= PMGR_M1_ENGINE_LAST;
	return ret;
}

static int ane_power_list_words(struct ane_power *power, struct device_node *engine)
{
	struct device_node *domain;

	for (int i = 0; (domain = of_parse_phandle(engine, "power-domains", i)); i++) {
		int ret = ane_power_add_word(power, domain);

		of_node_put(domain);
		if (ret)
			return ret;
		power->words[power->word_count - 1].engine = true;
	}
	return 0;
}

int ane_power_init(struct ane_device *ane)
{
	const struct ane_soc *soc = ane->soc;
	const struct dev_pm_domain_attach_data how = {
		.pd_flags = soc->sequenced_power ? PD_FLAG_NO_DEV_LINK : 0,
	};
	struct ane_power *power = &ane->power;
	struct device *dev = ane->dev;
	unsigned int engine_words = 0;
	int ret;

	ret = soc->sequenced_power ? ane_power_list_words(power, dev->of_node) :
				     ane_power_find_m1_words(power, dev->of_node);
	if (ret < 0)
		return dev_err_probe(dev, ret, "cannot read the power domains\n");
	for (unsigned int i = 0; i < power->word_count; i++)
		engine_words += power->words[i].engine;
	if (engine_words != soc->domain_count)
		return dev_err_probe(dev, -EINVAL,
				     "power-domains reach %u of the engine's %u; use this driver's overlay\n",
				     engine_words, soc->domain_count);
	if (soc->power_gate) {
		power->gate = ane_map_named_window(ane, "set", soc->power_gate + sizeof(u32));
		if (IS_ERR(power->gate))
			return PTR_ERR(power->gate);
		power->gate += soc->power_gate;
	}

	/* With more than one domain the bus attaches none. */
	ret = devm_pm_domain_attach_list(dev, &how, &power->domains);
	if (ret < 0)
		return dev_err_probe(dev, ret, "cannot attach the power domains\n");

	ret = devm_delayed_work_autocancel(dev, &power->idle_check, ane_power_check_idle) ?:
	      devm_pm_runtime_enable(dev);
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
		if (power->words[i].engine &&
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
		if (power->words[i].engine)
			return ANE_CUT_NOTHING;
		cut = ANE_CUT_ENGINE;
	}
	return cut;
}

/* Between the DARTs' domain and the coprocessor's. */
int ane_power_open_gate(struct ane_device *ane)
{
	u32 value;

	if (!ane->power.gate)
		return 0;
	writel(0, ane->power.gate);
	return readl_poll_timeout(ane->power.gate, value, !(value & GATE_CLOSED), 100,
				  GATE_TIMEOUT_US);
}

void ane_power_close_gate(struct ane_device *ane)
{
	if (ane->power.gate && ane_power_progress(&ane->power) == ANE_CUT_ALL)
		writel(GATE_CLOSED, ane->power.gate);
}

/*
 * Device links switch an M1's domains, in no set order. These two run while the
 * DARTs are active. A failure shows in the power words.
 */
void ane_power_domains_on(struct ane_device *ane)
{
	struct ane_power *power = &ane->power;

	if (!ane->soc->sequenced_power || ane_power_open_gate(ane))
		return;
	while (power->domains_held < power->domains->num_pds &&
	       !pm_runtime_resume_and_get(power->domains->pd_devs[power->domains_held]))
		power->domains_held++;
}

void ane_power_domains_off(struct ane_device *ane)
{
	struct ane_power *power = &ane->power;

	while (power->domains_held)
		pm_runtime_put_sync(power->domains->pd_devs[--power->domains_held]);
	ane_power_close_gate(ane);
	ane_power_check_soon(ane);
}

static void ane_power_queue_check(struct ane_power *power)
{
	mod_delayed_work(system_freezable_wq, &power->idle_check,
			 msecs_to_jiffies(ANE_IDLE_CHECK_MS));
}

/* For when the DARTs are about to suspend: see ane_power_retry(). */
void ane_power_check_soon(struct ane_device *ane)
{
	atomic_set(&ane->power.idle_checks_left, ANE_IDLE_CHECKS);
	ane_power_queue_check(&ane->power);
}

static void ane_power_visit(struct device *dev)
{
	if (!pm_runtime_resume_and_get(dev))
		pm_runtime_put_sync(dev);
}

/*
 * When two DARTs suspend at once, the domain framework can find each still active
 * as it handles the other, and leaves their domain on. It looks again only when a
 * user leaves. An M1's DARTs may hold a fault, so there the user is a child domain.
 */
static void ane_power_retry(struct ane_device *ane)
{
	if (!pm_runtime_status_suspended(ane->dev))
		return;
	if (ane->soc->sequenced_power) {
		for (int i = 0; i < ANE_DART_COUNT; i++)
			ane_power_visit(ane->darts.devices[i]);
	} else if (ane_power_progress(&ane->power) == ANE_CUT_ENGINE) {
		ane_power_visit(ane->power.domains->pd_devs[0]);
	}
}

/* The DARTs may be yet to suspend, or be kept on for good, so this looks a few times. */
static void ane_power_check_idle(struct work_struct *work)
{
	struct ane_device *ane = container_of(work, struct ane_device, power.idle_check.work);

	ane_power_retry(ane);
	if (pm_runtime_status_suspended(ane->dev) &&
	    ane_power_progress(&ane->power) != ANE_CUT_ALL &&
	    atomic_dec_if_positive(&ane->power.idle_checks_left) > 0)
		ane_power_queue_check(&ane->power);
}

/*
 * Takes the whole block down, DARTs included, and says how far that went. An M1's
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
	/* A domain that once refused to go off is asked again only when a user leaves it. */
	if (ane->soc->sequenced_power && ane->engine.wedged)
		ane_power_get(ane);
	ane_power_put(ane);
	for (int polls = 1;; polls++) {
		late = time_after(jiffies, deadline);
		pm_runtime_suspend(ane->dev);
		cut = ane_power_progress(&ane->power);
		if (cut == ANE_CUT_ALL || late)
			break;
		if (polls % ANE_POLLS_PER_RETRY == 0)
			ane_power_retry(ane);
		usleep_range(500, 1000);
	}
	/* This resumes the DARTs, which is fatal while they still hold a fault. */
	if (forbidden && (cut == ANE_CUT_ALL || !ane->darts.faulted))
		pm_runtime_forbid(ane->dev);
	return cut;
}
