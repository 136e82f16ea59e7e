// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Apple's boot loader edits the image before it runs, and an unedited one does not boot. */

#include "ane_fw_bytes.h"
#include "ane_fw_image.h"

#define MACHO_MAGIC		0xfeedfacf
#define MACHO_ARM64		0x0100000c
#define MACHO_PRELOAD		5
#define MACHO_HEADER_SIZE	32
#define MACHO_SEGMENT		0x19
#define MACHO_SEGMENT_SIZE	72

#define DATA_BASE_AT		0x423c
#define TAG_GUARD		0x53544b47	/* STKG */
#define TAG_CHIP		0x534f435f	/* SOC_ */
#define TAG_REVISION		0x534f4352	/* SOCR */
#define TAG_CORE		0x43704164	/* CpAd */
#define TAG_WRAPPER		0x57724164	/* WrAd */
#define CORE_OFFSET		0x1000000
#define WRAPPER_OFFSET		0x1400000
#define EMPTY_TUNABLES		0xffffffff00240301
#define TUNABLE_ROWS		24
#define TUNABLE_ROW_SIZE	20

const struct ane_fw_build ane_fw_selene = {
	.name = "selene",
	.file = ANE_FW_SELENE_FILE,
	.member = "Firmware/ane/t602x_ane0_fw_selene_rc4x.im4p",
	.size = 0x4c5b28,
	.sha256 = "a9c4b771294a6b115624d9480a6248d0899a1681a575e865070b87a3248427bc",
	.guard_at = 0xca848,
	.chip_at = 0xca9b3,
	.tunables_at = 0xdcd78,
};

const struct ane_fw_build ane_fw_bia = {
	.name = "bia",
	.file = ANE_FW_BIA_FILE,
	.member = "Firmware/ane/h14_ane_fw_bia_j4xx.im4p",
	.size = 0x4b5b38,
	.sha256 = "af587dfa96b1e01d2b2e0f9f776e5dbefebb44c7968b86fff7d2b19c4cbef0dd",
	.guard_at = 0xba688,
	.chip_at = 0xba7f3,
	.tunables_at = 0xccbb8,
};

/* Settings that the firmware applies to its core. A T8112 mask of 0 leaves the row out. */
static const struct ane_fw_tunable {
	__u32 offset;
	__u64 t602x_mask, t6021, t6020, t8112_mask, t8112;
} ane_fw_tunables[TUNABLE_ROWS] = {
	{ 0x150010, 0x3f, 0x10, 0x10, 0, 0 },
	{ 0x051c08, 0x10000000, 0x10000000, 0x10000000, 0x10000000, 0x10000000 },
	{ 0x051c18, 1ull << 52, 1ull << 52, 1ull << 52, 1ull << 52, 1ull << 52 },
	{ 0x140020, 0xf00000, 0x700000, 0x700000, 0x4000000000f80000, 0x4000000000780000 },
	{ 0x140120, 0x2eff, 0x2b1, 0x2b1, 0x2eff, 0x2b1 },
	{ 0x140130, 0x3fff, 0x18, 0x18, 0x3fff, 0x18 },
	{ 0x140138, 0x7fff, 0x64, 0x64, 0x7fff, 0x64 },
	{ 0x140140, 0x3fff, 0x2f, 0x18, 0x3fff, 0x18 },
	{ 0x140148, 0x7fff, 0xc8, 0x64, 0x7fff, 0x64 },
	{ 0x140150, 0x3fff, 0x4f, 0x20, 0x3fff, 0x20 },
	{ 0x140158, 0x7fff, 0x14e, 0x86, 0x7fff, 0x86 },
	{ 0x140160, 0x3fff, 0x4f, 0x4f, 0x3fff, 0x28 },
	{ 0x140168, 0x7fff, 0x14e, 0x14e, 0x7fff, 0xa7 },
	{ 0x140170, 0x3fff, 0x18, 0x08, 0x3fff, 0x10 },
	{ 0x140178, 0x7fff, 0x64, 0x22, 0x7fff, 0x43 },
	{ 0x140180, 0x3fff, 0x28, 0x08, 0x3fff, 0x10 },
	{ 0x140188, 0x7fff, 0xa7, 0x22, 0x7fff, 0x43 },
	{ 0x140190, 0x3fff, 0x28, 0x18, 0x3fff, 0x18 },
	{ 0x140198, 0x7fff, 0xa7, 0x64, 0x7fff, 0x64 },
	{ 0x1401a0, 0x3fff, 0x4f, 0x18, 0x3fff, 0x28 },
	{ 0x1401a8, 0x7fff, 0x14e, 0x64, 0x7fff, 0xa7 },
	{ 0x145010, 0x8000c, 0xc, 0xc, 0x8000c, 0x8000c },
	{ 0x14a008, 0x0ff0ffff, 0x2520, 0x2520, 0x0ff0ffff, 0x2520 },
	{ 0x14a010, 0x0ff0ffff, 0x2002520, 0x1002520, 0x0ff0ffff, 0x3002520 },
};

static const char *ane_fw_copy_segments(__u8 *stage, const __u8 *file, __u64 size, __u64 *data_at)
{
	__u64 at = MACHO_HEADER_SIZE, end;

	if (size < MACHO_HEADER_SIZE || ane_load(file, 0, 4) != MACHO_MAGIC ||
	    ane_load(file, 4, 4) != MACHO_ARM64 || ane_load(file, 12, 4) != MACHO_PRELOAD)
		return "it is not an arm64 Mach-O firmware image";
	end = at + ane_load(file, 20, 4);
	if (end > size)
		return "it is truncated";

	for (__u32 left = ane_load(file, 16, 4); left; left--) {
		const __u64 length = end - at < 8 ? 0 : ane_load(file, at + 4, 4);
		const __u8 *command = file + at;
		__u64 address, span, offset, stored;

		if (length < 8 || length > end - at)
			return "its load commands are malformed";
		at += length;
		if (ane_load(command, 0, 4) != MACHO_SEGMENT || length < MACHO_SEGMENT_SIZE)
			continue;
		/* Only these two run. Any other, such as the symbols, stays in the file. */
		if (memcmp(command + 8, "__TEXT", 7) != 0 && memcmp(command + 8, "__DATA", 7) != 0)
			continue;
		address = ane_load(command, 0x18, 8);
		span = ane_load(command, 0x20, 8);
		offset = ane_load(command, 0x28, 8);
		stored = ane_load(command, 0x30, 8);
		if (address > ANE_FW_IMAGE_FOOTPRINT || span > ANE_FW_IMAGE_FOOTPRINT - address ||
		    stored > span)
			return "a segment does not fit in 5 MiB";
		if (offset > size || stored > size - offset)
			return "it is truncated";
		memcpy(stage + address, file + offset, stored);
		if (command[10] == 'D')
			*data_at = address;
	}
	return *data_at ? NULL : "it has no data segment";
}

/* A record is a tag, a length and a value. Returns where the next starts, or 0 if it is not so. */
static __u32 ane_fw_patch_record(__u8 *stage, __u32 at, __u32 tag, __u32 width, __u64 value)
{
	if (!at || ane_load(stage, at, 4) != tag || ane_load(stage, at + 4, 4) != width)
		return 0;
	ane_store(stage, at + 8, width, value);
	return at + 8 + width;
}

static void ane_fw_write_tunables(__u8 *table, const struct ane_fw_patches *patches)
{
	const __u32 chip = patches->chip;
	__u8 *row = table + 8;

	for (const struct ane_fw_tunable *t = ane_fw_tunables; t < ane_fw_tunables + TUNABLE_ROWS;
	     t++) {
		if (chip == 0x8112 && !t->t8112_mask)
			continue;
		ane_store(row, 0, 4, t->offset);
		ane_store(row, 4, 8, chip == 0x8112 ? t->t8112_mask : t->t602x_mask);
		ane_store(row, 12, 8, chip == 0x8112 ? t->t8112 :
				      chip == 0x6020 ? t->t6020 : t->t6021);
		row += TUNABLE_ROW_SIZE;
		table[3]++;
	}
	/* The revision that the rows are for. */
	ane_store(table, 4, 4, chip != 0x6020 && patches->revision >= 0x10 ? 0x10 : 0);
}

const char *ane_fw_stage(void *stage, const void *file, __u64 size,
			 const struct ane_fw_build *build, const struct ane_fw_patches *patches)
{
	__u32 at = build->chip_at;
	const char *problem;
	__u64 data_at = 0;

	memset(stage, 0, ANE_FW_STAGE_SIZE);
	problem = ane_fw_copy_segments(stage, file, size, &data_at);
	if (problem)
		return problem;

	at = ane_fw_patch_record(stage, at, TAG_CHIP, 4, patches->chip);
	at = ane_fw_patch_record(stage, at, TAG_REVISION, 4, patches->revision);
	at = ane_fw_patch_record(stage, at, TAG_CORE, 8, patches->engine + CORE_OFFSET);
	at = ane_fw_patch_record(stage, at, TAG_WRAPPER, 8, patches->engine + WRAPPER_OFFSET);
	/* The guard has one zero byte, which stops a string that runs over it. */
	if (!at || !ane_fw_patch_record(stage, build->guard_at, TAG_GUARD, 8,
					(patches->guard | 0x0101010101010101) & ~0xff00ull) ||
	    ane_load(stage, DATA_BASE_AT, 8) ||
	    ane_load(stage, build->tunables_at, 8) != EMPTY_TUNABLES)
		return "the places to patch are not those of macOS 13.5";
	ane_store(stage, DATA_BASE_AT, 8, patches->entry + data_at);
	ane_fw_write_tunables((__u8 *)stage + build->tunables_at, patches);
	return NULL;
}
