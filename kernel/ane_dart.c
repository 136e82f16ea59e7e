// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * apple-dart clears a fault and tells nobody. Yet an M2 then reports success, and
 * reading an M1's engine while one is latched can freeze the machine. So its
 * interrupt is masked while jobs run, and the error registers are read through a
 * second mapping.
 *
 * A fault that lands between that read and the next read of the engine is still
 * a hazard. Validation and spare pages are there to keep faults rare.
 */

#include <linux/interrupt.h>
#include <linux/io.h>
#include <linux/of_address.h>
#include <linux/of_irq.h>
#include <linux/of_platform.h>
#include <linux/platform_device.h>

#include "ane_device.h"

#define DART_ERROR_FLAG BIT(31)

const struct ane_dart_layout ane_dart_t8020 = {
	.error = 0x40, .address_low = 0x50, .address_high = 0x54,
};

const struct ane_dart_layout ane_dart_t8110 = {
	.error = 0x100, .address_low = 0x170, .address_high = 0x174, .error_streams = 0x1c0,
};

static int ane_dart_find(struct ane_device *ane, int index)
{
	struct ane_darts *darts = &ane->darts;
	struct platform_device *pdev;
	struct of_phandle_args iommu;
	struct resource window;
	int ret;

	ret = of_parse_phandle_with_args(ane->dev->of_node, "iommus", "#iommu-cells", index,
					 &iommu);
	if (ret)
		return ret;
	ret = of_address_to_resource(iommu.np, 0, &window);
	darts->irqs[index] = of_irq_get(iommu.np, 0);
	pdev = of_find_device_by_node(iommu.np);
	of_node_put(iommu.np);
	darts->devices[index] = pdev ? &pdev->dev : NULL;
	if (ret || !pdev)
		return ret ?: -ENODEV;
	if (darts->irqs[index] <= 0)
		return darts->irqs[index] ?: -ENXIO;

	darts->regs[index] = ane_map_window(ane, &window);
	return PTR_ERR_OR_ZERO((__force void *)darts->regs[index]);
}

static void ane_darts_fini(void *data)
{
	struct ane_device *ane = data;

	ane_darts_mask(ane, false);
	for (int i = 0; i < ANE_DART_COUNT; i++)
		put_device(ane->darts.devices[i]);
}

int ane_darts_init(struct ane_device *ane)
{
	int count = of_count_phandle_with_args(ane->dev->of_node, "iommus", "#iommu-cells");
	int ret;

	if (count != ANE_DART_COUNT)
		return dev_err_probe(ane->dev, -EINVAL,
				     "iommus must list all three DARTs; use this driver's overlay\n");
	init_rwsem(&ane->darts.gate);
	ret = devm_add_action_or_reset(ane->dev, ane_darts_fini, ane);
	if (ret)
		return ret;
	for (int i = 0; i < ANE_DART_COUNT; i++) {
		ret = ane_dart_find(ane, i);
		if (ret)
			return dev_err_probe(ane->dev, ret, "cannot use DART %d\n", i);
	}
	return 0;
}

void ane_darts_mask(struct ane_device *ane, bool masked)
{
	struct ane_darts *darts = &ane->darts;

	if (darts->masked == masked)
		return;
	darts->masked = masked;
	for (int i = 0; i < ANE_DART_COUNT; i++) {
		if (i && darts->irqs[i] == darts->irqs[i - 1])
			continue;
		if (masked)
			disable_irq(darts->irqs[i]);
		else
			enable_irq(darts->irqs[i]);
	}
}

/* Call this before reading the engine, and before believing that a job worked. */
bool ane_darts_faulted(struct ane_device *ane)
{
	const struct ane_dart_layout *layout = ane->soc->dart;
	struct ane_darts *darts = &ane->darts;

	if (darts->faulted)
		return true;
	for (int i = 0; i < ANE_DART_COUNT; i++) {
		darts->errors[i] = readl(darts->regs[i] + layout->error);
		darts->addresses[i] = 0;
		if (!(darts->errors[i] & DART_ERROR_FLAG))
			continue;
		darts->addresses[i] = readl(darts->regs[i] + layout->address_low) |
				      (u64)readl(darts->regs[i] + layout->address_high) << 32;
		darts->faulted = true;
	}
	return darts->faulted;
}

u64 ane_darts_fault_address(struct ane_device *ane)
{
	for (int i = 0; i < ANE_DART_COUNT; i++)
		if (ane->darts.errors[i] & DART_ERROR_FLAG)
			return ane->darts.addresses[i];
	return 0;
}

/* As apple-dart's handler would. A power cut does not reach all of an M2's DARTs. */
void ane_darts_clear_fault(struct ane_device *ane)
{
	const struct ane_dart_layout *layout = ane->soc->dart;
	struct ane_darts *darts = &ane->darts;

	if (!layout->error_streams)
		return;
	for (int i = 0; i < ANE_DART_COUNT; i++) {
		const u32 error = readl(darts->regs[i] + layout->error);

		if (!(error & DART_ERROR_FLAG))
			continue;
		writel(error, darts->regs[i] + layout->error);
		writel(U32_MAX, darts->regs[i] + layout->error_streams);
	}
	darts->faulted = false;
}

/* Call this once the DARTs have lost their power, and the fault with it. */
void ane_darts_forget_fault(struct ane_device *ane)
{
	ane->darts.faulted = false;
}
