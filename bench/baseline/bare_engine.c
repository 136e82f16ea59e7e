// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The M1's job sequence and nothing else: always powered, with no recovery. */

#include <linux/bitfield.h>
#include <linux/delay.h>
#include <linux/io.h>
#include <linux/of_address.h>
#include <linux/pm_domain.h>
#include <linux/pm_runtime.h>

#include "ane_tm_regs.h"
#include "bare_engine.h"

#define QUEUE		4
#define DART_ERROR	0x40
#define DART_ERROR_FLAG	BIT(31)

static const u8 priorities[TQ_COUNT] = { 1, 2, 3, 4, 5, 6, 0x1e, 0x1f };

static int bare_map_darts(struct bare_engine *engine, struct device *dev)
{
	for (int i = 0; i < BARE_DART_COUNT; i++) {
		struct of_phandle_args iommu;
		int ret = of_parse_phandle_with_args(dev->of_node, "iommus", "#iommu-cells", i,
						     &iommu);

		if (ret)
			return ret;
		engine->darts[i] = of_iomap(iommu.np, 0);
		of_node_put(iommu.np);
		if (!engine->darts[i])
			return -ENOMEM;
	}
	return 0;
}

int bare_engine_init(struct bare_engine *engine, struct platform_device *pdev)
{
	struct device *dev = &pdev->dev;
	struct dev_pm_domain_list *domains;
	void __iomem *regs = devm_platform_ioremap_resource(pdev, 0);
	int ret;

	if (IS_ERR(regs))
		return PTR_ERR(regs);
	engine->regs = regs;
	ret = devm_pm_domain_attach_list(dev, NULL, &domains);
	if (ret < 0)
		return ret;
	ret = bare_map_darts(engine, dev) ?: devm_pm_runtime_enable(dev) ?:
	      pm_runtime_resume_and_get(dev);
	if (ret)
		return ret;

	writel(readl(regs + TM_ENABLE) | TM_ENABLE_RUN | TM_ENABLE_DISPATCH, regs + TM_ENABLE);
	for (int queue = 0; queue < TQ_COUNT; queue++)
		writel(priorities[queue], regs + TQ_PRIORITY(queue));
	writel(TM_IRQ_CFG1_VALUE, regs + TM_IRQ_CFG1);
	writel(TM_IRQ_CFG2_VALUE, regs + TM_IRQ_CFG2);
	return 0;
}

/* Returns a bit for each FIFO that held @wanted. */
static u32 bare_drain(void __iomem *regs, u32 wanted)
{
	u32 seen = 0;

	for (int fifo = 0; fifo < TM_FIFO_COUNT; fifo++) {
		for (u32 count = readl(regs + TM_EVENT_COUNT(fifo)); count; count--) {
			if (readl(regs + TM_EVENT_INFO(fifo)) == wanted)
				seen |= BIT(fifo);
			readl(regs + TM_EVENT_WORD1(fifo));
			readl(regs + TM_EVENT_TIME(fifo));
			readl(regs + TM_EVENT_WORD3(fifo));
		}
	}
	writel(readl(regs + TM_IRQ_ACK) | TM_IRQ_ACK_EVENTS, regs + TM_IRQ_ACK);
	return seen;
}

static int bare_poll(struct bare_engine *engine, u32 finish)
{
	const ktime_t deadline = ktime_add_ms(ktime_get(), MSEC_PER_SEC);
	u32 seen = 0;

	do {
		for (int i = 0; i < BARE_DART_COUNT; i++)
			if (readl(engine->darts[i] + DART_ERROR) & DART_ERROR_FLAG)
				return -EFAULT;
		seen |= bare_drain(engine->regs, finish);
		if (seen == GENMASK(TM_FIFO_COUNT - 1, 0) &&
		    readl(engine->regs + TM_STATUS) & TM_STATUS_IDLE)
			return 0;
		udelay(1);
	} while (ktime_before(ktime_get(), deadline));
	return -ETIMEDOUT;
}

int bare_engine_run(struct bare_engine *engine, const struct bare_launch *launch)
{
	void __iomem *regs = engine->regs;
	int ret;

	writel(1, regs + TQ_ACTIVE(QUEUE));
	for (int slot = 0; slot < DRM_ANE_TILE_COUNT; slot++)
		writel(launch->bases[slot], regs + TQ_A_BAR(QUEUE, slot));
	writel(FIELD_PREP(TM_FIRST_WORDS, launch->first_task_size / 4 - 1),
	       regs + TQ_B_SIZE(QUEUE));
	writel(launch->first_task, regs + TQ_B_ADDR(QUEUE));
	writel(FIELD_PREP(TQ_NID_NETWORK, DRM_ANE_FIFO_NID) | TQ_NID_VALID, regs + TQ_A_NID(QUEUE));
	bare_drain(regs, 0);

	/* The buffers must reach memory before the doorbell rings. */
	wmb();
	writel(readl(regs + TQ_B_ADDR(QUEUE)), regs + TM_LAUNCH_ADDR);
	writel(readl(regs + TQ_B_SIZE(QUEUE)) | launch->task_count, regs + TM_LAUNCH_INFO);
	writel(FIELD_PREP(TM_DOORBELL_QUEUE, QUEUE) | priorities[QUEUE], regs + TM_DOORBELL);

	ret = bare_poll(engine, FIELD_PREP(TM_EVENT_CODE, TM_EVENT_FINISHED) |
				FIELD_PREP(TM_EVENT_NETWORK, DRM_ANE_FIFO_NID) |
				FIELD_PREP(TM_EVENT_TASK, launch->task_count - 1));
	if (ret)
		return ret;
	writel(readl(regs + TQ_A_NID(QUEUE)) & ~TQ_NID_VALID, regs + TQ_A_NID(QUEUE));
	/* The outputs must not be read before the finish event was. */
	rmb();
	writel(0, regs + TQ_ACTIVE(QUEUE));
	return 0;
}
