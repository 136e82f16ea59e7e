// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * A foreign driver for T8103 that makes the mistake named by its parameter, to
 * show that the virtual Mac catches it. Never load it on a real Mac.
 */

#include <linux/io.h>
#include <linux/mfd/syscon.h>
#include <linux/module.h>
#include <linux/of.h>
#include <linux/platform_device.h>
#include <linux/pm_domain.h>
#include <linux/pm_runtime.h>
#include <linux/regmap.h>
#include <linux/slab.h>

static char *mistake = "none";
module_param(mistake, charp, 0444);

static bool make(const char *name)
{
	return !strcmp(mistake, name);
}

/* The descriptor's address is not mapped, so DART 0 faults at the doorbell. */
static void launch_unmapped_job(void __iomem *engine)
{
	writel(0x3000, engine + 0x2000c);
	writel(5, engine + 0x21530);
	writel(0x04000000, engine + 0x20068);
	writel(6, engine + 0x20070);
	writel(1, engine + 0x21520);
	writel(0x4001, engine + 0x215c0);
	writel(0x4000, engine + 0x20000);
	writel(0x009c0001, engine + 0x20004);
	writel(0x405, engine + 0x20008);
}

static void __iomem *map_engine(struct platform_device *pdev)
{
	struct resource *window = platform_get_resource(pdev, IORESOURCE_MEM, 0);
	struct resource copy = *window;

	if (make("posted"))
		copy.flags &= ~IORESOURCE_MEM_NONPOSTED;
	return devm_ioremap_resource(&pdev->dev, &copy);
}

static int rogue_probe(struct platform_device *pdev)
{
	struct device *dev = &pdev->dev;
	void __iomem *engine = map_engine(pdev);
	struct dev_pm_domain_list *domains;
	int err;

	if (IS_ERR(engine))
		return PTR_ERR(engine);
	if (make("unpowered"))
		readl(engine + 0x20054);
	if (make("power-word"))
		regmap_write(syscon_regmap_lookup_by_compatible("apple,pmgr"), 0xc000, 0xf);
	WARN_ON(make("warning"));
	for (int i = 0; make("leak") && i < 8; i++)
		dev_set_drvdata(dev, kzalloc(200, GFP_KERNEL));
	dev_set_drvdata(dev, NULL);

	err = devm_pm_domain_attach_list(dev, NULL, &domains);
	if (err < 0)
		return err;
	err = devm_pm_runtime_enable(dev) ?: pm_runtime_resume_and_get(dev);
	if (err)
		return err;
	writel(readl(engine + 0x2000c) | 0x1000, engine + 0x2000c);
	if (make("fault")) {
		/* With one CPU, this keeps apple-dart from clearing the fault. */
		guard(irqsave)();
		launch_unmapped_job(engine);
		readl(engine + 0x20054);
	}
	pm_runtime_put_sync(dev);
	return 0;
}

static const struct of_device_id rogue_of_match[] = {
	{ .compatible = "apple,t8103-ane" },
	{}
};

static struct platform_driver rogue_driver = {
	.probe = rogue_probe,
	.driver = {
		.name = "rogue",
		.of_match_table = rogue_of_match,
	},
};
module_platform_driver(rogue_driver);

MODULE_DESCRIPTION("Makes a driver's mistakes in the virtual Mac");
MODULE_LICENSE("Dual MIT/GPL");
