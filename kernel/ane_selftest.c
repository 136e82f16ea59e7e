// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * The self-test adds two tensors of 64 channels. Its task holds the values that
 * Apple's compiler gives this operation, which others have checked on an M1.
 */

#include <linux/bitops.h>
#include <linux/slab.h>

#include "ane_device.h"
#include "ane_params.h"
#include "ane_selftest.h"
#include "ane_space.h"
#include "ane_validate.h"
#include "ane_validate_regs.h"

#define CHANNELS	64
#define CHANNEL_STRIDE	64
#define TENSOR_SIZE	(CHANNELS * CHANNEL_STRIDE)
#define TIMEOUT_MS	500

enum { SLOT_SUM = 4, SLOT_B, SLOT_A, SLOT_END };

struct ane_selftest {
	struct ane_block code, data;
	struct ane_stream stream;
	struct ane_run run;
	/* Changes from run to run, so that no earlier result can pass. */
	unsigned int seed;
};

static const u32 ane_add_header[] = {
	BIT(25) | ANE_NETWORK_ID << 16, 0, 0x422, 0, 0xfff86a, 0, 0x30009800, 0,
	(0x20 | SLOT_SUM) << 12 | (0x20 | SLOT_B) << 6 | 0x20 | SLOT_A, 0,
};

/* Every register of these blocks is written, in this order. */
static const struct {
	u32 address, count;
} ane_add_records[] = {
	{ 0x1f800, 62 }, { 0x00000, 16 }, { 0x13800, 28 }, { 0x04800, 18 },
	{ 0x08800, 4 }, { 0x0c800, 5 }, { 0x17800, 7 },
};

static const u32 ane_add_values[R_COUNT] = {
	[R_IN_DIM] = 0x10001, [R_IN_DEPTH] = 1, [R_CIN] = CHANNELS,
	[R_OUT_DIM] = 0x10001, [R_OUT_DEPTH] = 1, [R_COUT] = CHANNELS,
	[R_CH_CFG] = 0x2a, [R_CONV_CFG] = 0x5000a021,
	[R_CONV_CFG_3D] = CONV_CFG_3D_FLAT,
	[R_GROUP_CFG] = 0x10001, [R_TILE_HEIGHT] = 1, [R_PE_PATCH] = 4, [R_CFG] = 0x33,

	[R_SRC1_CFG] = 0x33881, [R_SRC1_FORMAT] = FORMAT_FP16,
	[R_SRC1 + DMA_ROW] = CHANNEL_STRIDE, CHANNEL_STRIDE, TENSOR_SIZE,
	[R_SRC2_CFG] = 0x33880, [R_SRC2_FORMAT] = FORMAT_FP16_SRC2,
	[R_SRC2 + DMA_ROW] = CHANNEL_STRIDE, CHANNEL_STRIDE, TENSOR_SIZE,
	[R_DST_CFG] = 0x40000c1, [R_DST_FORMAT] = FORMAT_FP16,
	[R_DST + DMA_ROW] = CHANNEL_STRIDE, CHANNEL_STRIDE, TENSOR_SIZE,

	[R_L2_SRC_CFG] = 0x1500172,
	[R_L2_SRC1] = 0, 0x10, 0x420, 0x400, 0x400,
	[R_L2_SRC2] = 0x440, 0x10, 0x420, 0x400, 0x400,
	[R_L2_RESULT_CFG] = 0x50017a, [R_L2_RESULT] = 0x860,

	[R_PE_CFG] = 0x80000, [R_PE_BIAS_SCALE] = 0x3c000000, [R_PE_PRESCALE] = 0x3c000000,
	[R_PE_FINAL] = 0x3f800000,
};

static u32 ane_add_value(u32 address)
{
	for (const struct ane_reg_range *r = ane_h13_ranges; r->count; r++)
		if (r->first < R_COUNT && address - r->address < 4 * r->count)
			return ane_add_values[r->first + (address - r->address) / 4];
	return 0;
}

/* Returns the task's size. */
static u32 ane_add_encode(u32 *words)
{
	u32 at = ARRAY_SIZE(ane_add_header);

	memcpy(words, ane_add_header, sizeof(ane_add_header));
	for (size_t i = 0; i < ARRAY_SIZE(ane_add_records); i++) {
		words[at++] = (ane_add_records[i].count - 1) << 26 | ane_add_records[i].address;
		for (u32 j = 0; j < ane_add_records[i].count; j++)
			words[at++] = ane_add_value(ane_add_records[i].address + 4 * j);
	}
	return at * sizeof(*words);
}

/* Exact from 1 to 2047, so the result does not depend on rounding. */
static u16 ane_fp16(unsigned int value)
{
	const unsigned int exponent = fls(value) - 1;

	return (exponent + 15) << 10 | (value << (10 - exponent) & 0x3ff);
}

static u16 *ane_selftest_element(const struct ane_selftest *test, int slot, int channel)
{
	return test->data.cpu + (slot - SLOT_SUM) * PAGE_SIZE + channel * CHANNEL_STRIDE;
}

struct ane_run *ane_selftest_prepare(struct ane_selftest *test)
{
	test->seed = test->seed % 1000 + 1;
	for (int c = 0; c < CHANNELS; c++) {
		*ane_selftest_element(test, SLOT_A, c) = ane_fp16(test->seed + c);
		*ane_selftest_element(test, SLOT_B, c) = ane_fp16(3 * c + 1);
		*ane_selftest_element(test, SLOT_SUM, c) = 0;
	}
	return &test->run;
}

bool ane_selftest_passed(const struct ane_selftest *test)
{
	for (int c = 0; c < CHANNELS; c++)
		if (*ane_selftest_element(test, SLOT_SUM, c) != ane_fp16(test->seed + 4 * c + 1))
			return false;
	return true;
}

static void ane_selftest_free(void *data)
{
	struct ane_selftest *test = data;

	ane_block_free(&test->data);
	ane_block_free(&test->code);
	ane_space_put(test->run.space);
	kfree(test);
}

/* It lasts until the device is unbound. In empty spaces, all get the same addresses. */
struct ane_selftest *ane_selftest_create(struct ane_space *space)
{
	struct ane_selftest *test = kzalloc(sizeof(*test), GFP_KERNEL);
	int ret;

	if (!test)
		return ERR_PTR(-ENOMEM);
	test->run.space = ane_space_get(space);
	ret = devm_add_action_or_reset(space->ane->dev, ane_selftest_free, test) ?:
	      ane_block_alloc(&test->code, space, PAGE_SIZE) ?:
	      ane_block_alloc(&test->data, space, (SLOT_END - SLOT_SUM) * PAGE_SIZE) ?:
	      ane_block_map(&test->code, !ane_params.readonly_programs) ?:
	      ane_block_map(&test->data, true);
	if (ret)
		return ERR_PTR(ret);

	test->stream.first_task_size = ane_add_encode(test->code.cpu);
	test->stream.task_count = 1;
	test->run.stream = &test->stream;
	test->run.timeout_ms = TIMEOUT_MS;
	test->run.slots[0] = ane_region_address(&test->code.region);
	test->run.slots[1] = test->run.slots[0] + ALIGN(test->stream.first_task_size, 64);
	for (int slot = SLOT_SUM; slot < SLOT_END; slot++)
		test->run.slots[slot] = ane_region_address(&test->data.region) +
					(slot - SLOT_SUM) * PAGE_SIZE;
	return test;
}
