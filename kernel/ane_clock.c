// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * A T6001's engine starts at the lowest of six clock levels. Raising it is a
 * request to the power-management coprocessor (PMP), through its table (PTD).
 *
 * The request word is shared with other drivers, and nothing here can lock them
 * out. That is why the shipped overlays leave these windows out by default.
 */

#include <linux/delay.h>
#include <linux/iopoll.h>
#include <linux/platform_device.h>

#include "ane_device.h"
#include "ane_params.h"

#define DVFS_SIZE		0x4000
#define DVFS_COMMAND		0xa00
#define DVFS_COMMAND_GO		BIT(31)
#define DVFS_CONTROL		0x2000
#define DVFS_CONTROL_ON		BIT(0)

#define PTD_SIZE		0x20000
#define PTD_READ(entry)		((entry) * 16)
#define PTD_WRITE(entry)	(0x10000 + (entry) * 8)
#define PTD_STATUS		0x001
#define PTD_STATUS_RUNNING	BIT_ULL(0)
#define PTD_REQUEST		0x0f8
#define PTD_ACK			0x100
#define PTD_ENGINE		BIT_ULL(10)
#define PTD_LEVEL		0x10c
#define PTD_LEVEL_VALID		BIT_ULL(61)

#define PTD_ACK_TIMEOUT_US	50000

int ane_clock_init(struct ane_device *ane)
{
	struct platform_device *pdev = to_platform_device(ane->dev);
	struct resource *dvfs = platform_get_resource_byname(pdev, IORESOURCE_MEM, "dvfs");
	struct resource *ptd = platform_get_resource_byname(pdev, IORESOURCE_MEM, "ptd");
	struct ane_clock *clock = &ane->clock;

	if (!dvfs || !ptd)
		return 0;
	if (resource_size(dvfs) < DVFS_SIZE || resource_size(ptd) < PTD_SIZE)
		return dev_err_probe(ane->dev, -EINVAL, "the dvfs or ptd window is too small\n");
	clock->dvfs = ane_map_window(ane, dvfs);
	clock->ptd = ane_map_window(ane, ptd);
	return IS_ERR(clock->dvfs) || IS_ERR(clock->ptd) ? -ENOMEM : 0;
}

static void ane_clock_settle(void)
{
	usleep_range(1000, 1200);
}

static void ane_clock_control(struct ane_clock *clock, bool on)
{
	writel(on ? DVFS_CONTROL_ON : 0, clock->dvfs + DVFS_CONTROL);
	ane_clock_settle();
}

static void ane_clock_command(struct ane_clock *clock, u32 from, u32 to)
{
	writel(DVFS_COMMAND_GO | from << 4 | to, clock->dvfs + DVFS_COMMAND);
	ane_clock_settle();
}

static void ane_clock_set_level(struct ane_clock *clock, unsigned int level)
{
	ane_clock_command(clock, clock->level, level);
	writeq(PTD_LEVEL_VALID | level, clock->ptd + PTD_WRITE(PTD_LEVEL));
	ane_clock_settle();
	WRITE_ONCE(clock->level, level);
}

static void ane_clock_request(struct ane_clock *clock, bool on)
{
	u64 others = readq(clock->ptd + PTD_READ(PTD_REQUEST)) & ~PTD_ENGINE;

	writeq(others | (on ? PTD_ENGINE : 0), clock->ptd + PTD_WRITE(PTD_REQUEST));
	ane_clock_settle();
}

static void ane_clock_withdraw(struct ane_clock *clock)
{
	ane_clock_request(clock, false);
	ane_clock_command(clock, 0, 0);
	ane_clock_control(clock, false);
}

static const char *ane_clock_try(struct ane_clock *clock, unsigned int level)
{
	u64 ack;

	if (!(readq(clock->ptd + PTD_READ(PTD_STATUS)) & PTD_STATUS_RUNNING))
		return "pmp-not-running";
	if (readl(clock->dvfs + DVFS_CONTROL) & DVFS_CONTROL_ON ||
	    readq(clock->ptd + PTD_READ(PTD_REQUEST)) & PTD_ENGINE)
		return "in-use";

	ane_clock_control(clock, true);
	ane_clock_command(clock, 0, 0);
	ane_clock_request(clock, true);
	if (readq_poll_timeout(clock->ptd + PTD_READ(PTD_ACK), ack, ack & PTD_ENGINE, 500,
			       PTD_ACK_TIMEOUT_US)) {
		ane_clock_withdraw(clock);
		return "no-acknowledgement";
	}
	ane_clock_set_level(clock, level);
	return NULL;
}

/* Both of these need the engine powered. Results are the same at every level. */
void ane_clock_raise(struct ane_device *ane)
{
	const unsigned int level = READ_ONCE(ane_params.dvfs_level);
	struct ane_clock *clock = &ane->clock;

	if (clock->dvfs && level && !clock->level)
		WRITE_ONCE(clock->obstacle, ane_clock_try(clock, level));
}

void ane_clock_release(struct ane_device *ane)
{
	if (!ane->clock.level)
		return;
	ane_clock_set_level(&ane->clock, 0);
	ane_clock_withdraw(&ane->clock);
}
