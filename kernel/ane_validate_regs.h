/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The task registers that the validator knows, and where each generation has them. */
#ifndef ANE_VALIDATE_REGS_H
#define ANE_VALIDATE_REGS_H

#include <linux/types.h>

/* Not every file that includes this uses every table. */
#ifndef __maybe_unused
#define __maybe_unused
#endif

#define ANE_CORES		16
#define ANE_SIDE_CHANNELS	4
#define ANE_L2_SIZE		(2u << 20)

/* The registers that place a tensor in DRAM: a base, then strides. */
#define DMA_BASE		0
#define DMA_ROW			1
#define DMA_CHANNEL		2
#define DMA_GROUP		4
#define DMA_WORDS		5

/* In L2 the channel stride comes before the row stride. */
#define L2_BASE			0
#define L2_CHANNEL		1
#define L2_ROW			2
#define L2_GROUP		4
#define L2_WORDS		5

/* One numbering for both generations, in H13's order. */
enum ane_task_reg {
	R_IN_DIM, R_IN_DEPTH, R_CH_CFG, R_CIN, R_COUT, R_OUT_DIM, R_OUT_DEPTH, R_CONV_CFG,
	R_CONV_CFG_3D, R_GROUP_CFG, R_TILE_HEIGHT, R_PE_PATCH, R_BROADCAST, R_CFG, R_TASK_INFO,
	R_DPE,

	R_L2_CONTROL, R_L2_SRC_CFG, R_L2_SRC1,
	R_L2_SRC2 = R_L2_SRC1 + L2_WORDS,
	R_L2_RESULT_CFG = R_L2_SRC2 + L2_WORDS, R_L2_RESULT,

	R_PE_CFG = R_L2_RESULT + L2_WORDS, R_PE_BIAS_SCALE, R_PE_PRESCALE, R_PE_FINAL,

	R_KERNEL_CFG, R_MAC_CFG, R_MATRIX_BIAS, R_ACC_BIAS, R_POST_SCALE,

	R_SRC1_CFG, R_SRC2_CFG, R_SRC1,
	R_SRC2 = R_SRC1 + DMA_WORDS,
	R_SRC1_FORMAT = R_SRC2 + DMA_WORDS, R_SRC2_FORMAT,

	R_DST_CFG, R_DST,
	R_DST_FORMAT = R_DST + DMA_WORDS,

	R_WEIGHT_DMA, R_CORE_CFG,
	R_CORE_OFFSET = R_CORE_CFG + ANE_CORES,
	R_CORE_SIZE = R_CORE_OFFSET + ANE_CORES,
	R_SIDE_CFG = R_CORE_SIZE + ANE_CORES,

	/* H13 has these two inside other words. */
	R_OCG = R_SIDE_CFG + ANE_SIDE_CHANNELS, R_WEIGHT_BASE,
	R_COUNT,

	/* No value changes what the task touches. */
	R_HINT = R_COUNT,
	/* Any value but 0 selects a mode that is not understood. */
	R_UNKNOWN,
	/* The same, but it may be an address. */
	R_UNKNOWN_ADDRESS,
};

struct ane_reg_range {
	__u32 address;
	__u8 count;
	__u8 first;
};

/* Both tables ascend by address, which the search relies on. */
static const struct ane_reg_range ane_h13_ranges[] __maybe_unused = {
	{ 0x00000, 16, R_IN_DIM },
	{ 0x04800, 18, R_L2_CONTROL },
	{ 0x08800, 4, R_PE_CFG },
	{ 0x0c800, 5, R_KERNEL_CFG },
	{ 0x13800, 12, R_SRC1_CFG },
	{ 0x13830, 2, R_UNKNOWN },
	{ 0x13838, 2, R_SRC1_FORMAT },
	{ 0x13840, 1, R_HINT },
	{ 0x13844, 11, R_UNKNOWN },
	{ 0x17800, 7, R_DST_CFG },
	{ 0x1f800, 1, R_WEIGHT_DMA },
	{ 0x1f804, 1, R_UNKNOWN },
	{ 0x1f808, 52, R_CORE_CFG },
	{ 0x1f8d8, 8, R_HINT },		/* ranges of the side channels, which must be off */
	{ 0, 0, 0 }
};

/* The high words of the bases are absent: only an address record may set them, to 0. */
static const struct ane_reg_range ane_h14_ranges[] __maybe_unused = {
	{ 0x0000, 7, R_IN_DIM },
	{ 0x001c, 1, R_OCG },
	{ 0x0020, 9, R_CONV_CFG },
	{ 0x0044, 2, R_UNKNOWN },
	{ 0x0500, 18, R_L2_CONTROL },
	{ 0x0548, 7, R_UNKNOWN },	/* wrap-around buffers */
	{ 0x0900, 4, R_PE_CFG },
	{ 0x0910, 1, R_UNKNOWN },	/* zero points */
	{ 0x0d00, 5, R_KERNEL_CFG },
	{ 0x1100, 2, R_SRC1_CFG },
	{ 0x1108, 2, R_HINT },
	{ 0x1110, 1, R_SRC1 },
	{ 0x1118, 4, R_SRC1 + DMA_ROW },
	{ 0x1128, 1, R_SRC2 },
	{ 0x1130, 4, R_SRC2 + DMA_ROW },
	{ 0x1150, 2, R_SRC1_FORMAT },
	{ 0x1168, 4, R_UNKNOWN },	/* pixel offsets */
	{ 0x1500, 1, R_DST_CFG },
	{ 0x1508, 1, R_DST },
	{ 0x1510, 5, R_DST + DMA_ROW },
	{ 0x1524, 1, R_HINT },
	{ 0x1900, 1, R_WEIGHT_DMA },
	{ 0x1908, 1, R_WEIGHT_BASE },
	{ 0x1918, 48, R_CORE_CFG },
	{ 0x19d8, 16, R_UNKNOWN_ADDRESS },	/* side channels */
	{ 0, 0, 0 }
};

struct ane_reg_value {
	__u8 reg;
	__u32 value;
};

/* What an H14 task finds in the registers that it does not write; the rest are 0. */
static const struct ane_reg_value ane_h14_defaults[] __maybe_unused = {
	{ R_IN_DEPTH, 1 },
	{ R_OUT_DEPTH, 1 },
	{ R_CH_CFG, 0x2a },
	{ R_CONV_CFG, 0x5000a041 },
	{ R_GROUP_CFG, 0x00010001 },
	{ R_KERNEL_CFG, 0x82 },
};

/* The bits whose effect on a task's accesses is understood. */
static const struct ane_reg_value ane_known_bits[] __maybe_unused = {
	{ R_IN_DIM, 0x7fff7fff },
	{ R_OUT_DIM, 0x7fff7fff },
	{ R_IN_DEPTH, 1 },
	{ R_OUT_DEPTH, 1 },
	{ R_CH_CFG, 0x3f },
	{ R_CIN, 0x1ffff },
	{ R_COUT, 0x1ffff },
	{ R_CONV_CFG, 0xf7ffffff },
	{ R_GROUP_CFG, 0xffff5fff },
	{ R_BROADCAST, 0x2ff },
	{ R_CFG, 0x343f7777 },
	{ R_L2_CONTROL, 0x1d },
	{ R_L2_SRC_CFG, 0x0150ffff },
	{ R_L2_RESULT_CFG, 0x0050ffff },
	{ R_SRC1_CFG, 0x000ffff1 },
	{ R_SRC2_CFG, 0x000ffff0 },
	{ R_DST_CFG, 0x0dfffff1 },
	{ R_SIDE_CFG, 0xfffffffe },
	{ R_SIDE_CFG + 1, 0xfffffffe },
	{ R_SIDE_CFG + 2, 0xfffffffe },
	{ R_SIDE_CFG + 3, 0xfffffffe },
};

/* Zero in any of these has hung an M1. */
static const __u8 ane_nonzero_regs[] __maybe_unused = {
	R_IN_DEPTH, R_OUT_DEPTH, R_CONV_CFG, R_GROUP_CFG, R_TILE_HEIGHT, R_L2_RESULT_CFG,
};

enum { TASK_NE, TASK_POOL, TASK_PE1, TASK_PE2, TASK_GAIN, TASK_REDUCE1, TASK_REDUCE2 };
enum { NE_CONVOLVE = 0, NE_MAXIMUM = 3, NE_BYPASS = 4 };
enum { PLACE_L2, PLACE_DMA_AND_L2, PLACE_DMA, PLACE_CHAIN };

/* Not a matrix bias or a per-channel scale. */
#define MAC_CFG_KNOWN		0x00131f1f
/* Besides the format. Not a palette, or one kernel for all groups. */
#define KERNEL_CFG_KNOWN	0x000151f0
/* Of the reductions only sum and maximum, and of the conditions only the absolute value. */
#define PE_CFG_KNOWN		0x000d307e
#define CONV_CFG_3D_FLAT	0x2041
/* H13's R_UNKNOWN registers, by their word address modulo 32. A task must clear them all. */
#define H13_ZERO_REGS		0x0ffe3002

#define ELEMENT_FP16		2
#define FORMAT_FP16		0x01002031
#define FORMAT_FP16_BY_8	0x08002031
#define FORMAT_FP16_SRC2	0x00002030
#define FORMAT_BYTES		0x01000000
#define FORMAT_PAD_BITS		0x00300000

#endif
