// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The chips that the driver knows. */

#include <linux/module.h>
#include <linux/of.h>

#include "ane_device.h"
#include "ane_fw_image.h"
#include "ane_validate.h"

#define ANE_M1_FAMILY				\
	.generation = 13,			\
	.slot_count = ANE_H13_SLOTS,		\
	.address_limit = 0xe0000000,		\
	.coherent = true,			\
	.domain_count = 6,			\
	.dart = &ane_dart_t8020,		\
	.ops = &ane_tm_ops

#define ANE_M2_FAMILY				\
	.generation = 14,			\
	.slot_count = ANE_H14_SLOTS,		\
	.address_limit = SZ_4G,			\
	.shared_space = true,			\
	.sequenced_power = true,		\
	.dart = &ane_dart_t8110,		\
	.ops = &ane_fw_ops

#define ANE_SELENE				\
	.build = &ane_fw_selene,		\
	.pmgr_page = 0x28e084000,		\
	.pool_mb = 64,				\
	.programs = 64

static const struct ane_soc ane_t8103 = {
	ANE_M1_FAMILY,
	.id = 0x8103,
	.partial_reset_works = true,
};

static const struct ane_soc ane_t6000 = {
	ANE_M1_FAMILY,
	.id = 0x6000,
};

static const struct ane_soc ane_t8112 = {
	ANE_M2_FAMILY,
	.id = 0x8112,
	.domain_count = 7,
	.power_gate = 0x8b8,
	.firmware = &(const struct ane_soc_firmware){
		.build = &ane_fw_bia,
		.pmgr_page = 0x23b70c000,
		.pool_mb = 32,
		/* A ninth load has hung it. */
		.programs = 8,
	},
};

static const struct ane_soc ane_t6020 = {
	ANE_M2_FAMILY,
	.id = 0x6020,
	.stays_on = true,
	.domain_count = 8,
	.firmware = &(const struct ane_soc_firmware){ ANE_SELENE, .revision = 0x01 },
};

static const struct ane_soc ane_t6021 = {
	ANE_M2_FAMILY,
	.id = 0x6021,
	.stays_on = true,
	.domain_count = 8,
	.firmware = &(const struct ane_soc_firmware){ ANE_SELENE, .revision = 0x11 },
};

const struct of_device_id ane_of_match[] = {
	{ .compatible = "apple,t8103-ane", .data = &ane_t8103 },
	{ .compatible = "apple,t6000-ane", .data = &ane_t6000 },
	{ .compatible = "apple,t8112-ane", .data = &ane_t8112 },
	{ .compatible = "apple,t6020-ane", .data = &ane_t6020 },
	{ .compatible = "apple,t6021-ane", .data = &ane_t6021 },
	{}
};
MODULE_DEVICE_TABLE(of, ane_of_match);

MODULE_FIRMWARE(ANE_FW_BIA_FILE);
MODULE_FIRMWARE(ANE_FW_SELENE_FILE);
