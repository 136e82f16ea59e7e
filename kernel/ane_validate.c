// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * A slot has no length register, and a record can name any register. So each
 * task is parsed into one register file, and from that its accesses are sized.
 *
 * A broken rule is recorded and checking goes on to the end of the task, so
 * nothing here may rely on an earlier check having passed.
 */
#ifdef __KERNEL__
#include <linux/build_bug.h>
#include <linux/sched.h>
#include <linux/string.h>
#else
#include <assert.h>
#include <stdbool.h>
#include <string.h>
#define cond_resched() ((void)0)
#endif

#include "ane_validate.h"
#include "ane_validate_regs.h"

#define L2_LINE			16
#define TABLE_BYTES		128
/* Bounds on the time spent following L2, in lines. A row costs ROW_COST more. */
#define L2_ROW_COST		8
#define L2_TENSOR_BUDGET	0x800000
#define L2_PROGRAM_BUDGET	0x80000000

#define END(array)		(*(&(array) + 1))

enum port_id { SRC1, SRC2, DST, WEIGHTS, PORT_COUNT };

struct shape {
	__u32 g, c, h, w;
};

struct validator {
	const struct ane_stream *stream;
	struct ane_footprint *out;
	const struct ane_reg_range *ranges, *last_range;
	__u32 task;
	/* Of the current task. */
	__u32 regs[R_COUNT];
	bool written[R_COUNT];
	__u32 slots[PORT_COUNT];
	__u32 zeros_written;
	bool unsized;
	/* Carried from task to task. */
	bool chain_live;
	struct shape chain;
	__u64 l2_work;
	/* Rows start on a line, so the written bytes of a line are always its first. */
	__u8 l2_written[ANE_L2_SIZE / L2_LINE];
};

static_assert(sizeof(struct validator) <= ANE_VALIDATE_SCRATCH, "scratch is too small");

static __u32 bits(__u32 word, unsigned int high, unsigned int low)
{
	return (word >> low) & (~0u >> (31 - high + low));
}

static __u64 round_to(__u64 value, __u32 step)
{
	return (value + step - 1) / step * step;
}

static bool refused(const struct validator *v)
{
	return v->out->verdict.rule && v->out->verdict.rule != DRM_ANE_RULE_UNSIZED;
}

/* The first refusal is reported or, if there is none, the first unsized mode. */
static void report(struct validator *v, __u32 rule, __u32 where, __u32 value)
{
	struct drm_ane_verdict verdict = { rule, v->task, where, value };

	if (rule == DRM_ANE_RULE_UNSIZED)
		v->unsized = true;
	if (!refused(v) && v->out->verdict.rule != rule)
		v->out->verdict = verdict;
}

static void report_reg(struct validator *v, __u32 rule, __u32 reg)
{
	const struct ane_reg_range *r = v->ranges;

	while (r->count && (r->first >= R_COUNT || reg - r->first >= r->count))
		r++;
	report(v, rule, r->count ? r->address + 4 * (reg - r->first) : DRM_ANE_WHERE_NONE,
	       v->regs[reg]);
}

static void require(struct validator *v, bool holds, __u32 rule, __u32 reg)
{
	if (!holds)
		report_reg(v, rule, reg);
}

static void require_known(struct validator *v, bool holds, __u32 reg)
{
	require(v, holds, DRM_ANE_RULE_UNSIZED, reg);
}

static void require_header(struct validator *v, bool holds, __u32 rule, const __u32 *task,
			   unsigned int word)
{
	if (!holds)
		report(v, rule, DRM_ANE_WHERE_HEADER(word), task[word]);
}

/* An unwritten register may still hold what another client's task left there. */
static __u32 field(struct validator *v, __u32 reg, unsigned int high, unsigned int low)
{
	require(v, v->written[reg], DRM_ANE_RULE_UNWRITTEN, reg);
	return bits(v->regs[reg], high, low);
}

static __u32 word(struct validator *v, __u32 reg)
{
	return field(v, reg, 31, 0);
}

static __u64 dma_bytes(struct validator *v, __u32 reg)
{
	return word(v, reg) & ~63u;
}

static bool is_h14(const struct validator *v)
{
	return v->stream->generation == 14;
}

/* Sizing a task's accesses */

static void touch(struct validator *v, enum port_id port, __u32 reg, __u64 start, __u64 end)
{
	__u32 index = v->slots[port];
	struct drm_ane_slot *slot;
	struct ane_span *span;

	if (index == DRM_ANE_NO_SLOT) {
		report_reg(v, DRM_ANE_RULE_SLOT, reg);
		return;
	}
	require(v, end <= (index ? 1ull << 32 : round_to(v->stream->size, 64)),
		DRM_ANE_RULE_EXTENT, reg);
	slot = &v->out->slots[index];
	span = &v->out->writes[index];
	if (end > slot->extent)
		slot->extent = end;

	if (port != DST) {
		slot->flags |= DRM_ANE_SLOT_READ;
		if (!(slot->flags & DRM_ANE_SLOT_WRITE) || start < span->start || end > span->end)
			slot->flags |= DRM_ANE_SLOT_INPUT;
		return;
	}
	require(v, index > 1 && !(v->stream->read_only >> index & 1), DRM_ANE_RULE_READ_ONLY, reg);
	if (!(slot->flags & DRM_ANE_SLOT_WRITE))
		*span = (struct ane_span){ start, end, 0 };
	span->gaps |= start > span->end || end < span->start;
	span->start = start < span->start ? start : span->start;
	span->end = end > span->end ? end : span->end;
	slot->flags |= DRM_ANE_SLOT_WRITE;
}

/* Bytes of one row, and the axes that repeat it: rows, channels and groups. */
struct lattice {
	__u64 run;
	__u32 count[3], stride[3];
};

/* Returns its extent. Each axis whose steps leave no gap becomes part of the run. */
static __u64 fold(struct lattice *l)
{
	__u64 extent = l->run;

	for (int i = 0; i < 3; i++)
		extent += (__u64)(l->count[i] - 1) * l->stride[i];
	/* Three passes, as the axes may nest in any order. */
	for (int i = 0; i < 9; i++) {
		if (l->stride[i % 3] <= l->run) {
			l->run += (__u64)(l->count[i % 3] - 1) * l->stride[i % 3];
			l->count[i % 3] = 1;
		}
	}
	return extent;
}

static void size_dma(struct validator *v, enum port_id port, struct shape s)
{
	const __u32 first = port == SRC1 ? R_SRC1 : port == SRC2 ? R_SRC2 : R_DST;
	const __u32 format = word(v, port == DST ? R_DST_FORMAT : R_SRC1_FORMAT + port);
	const __u32 lanes = bits(format, 27, 24) == 8 ? 8 : 1;
	const __u32 regs[3] = { first + DMA_ROW, first + DMA_CHANNEL, first + DMA_GROUP };
	const __u64 start = dma_bytes(v, first + DMA_BASE);
	struct lattice l = {
		.run = round_to((__u64)s.w * lanes * (format == FORMAT_BYTES ? 1 : 2), 64),
		.count = { s.h, (s.c + lanes - 1) / lanes, s.g },
	};
	__u64 extent;

	for (int i = 0; i < 3; i++)
		l.stride[i] = l.count[i] > 1 ? dma_bytes(v, regs[i]) : 0;
	extent = fold(&l);
	touch(v, port, first, start, start + extent);
	if (port == DST && !refused(v))
		v->out->writes[v->slots[DST]].gaps |= l.run < extent;
}

/* Marks a run of L2 as written, or says whether it has been. */
static bool l2_run(struct validator *v, __u32 address, __u32 bytes, bool write)
{
	__u8 *line = &v->l2_written[address / L2_LINE], *tail = line + bytes / L2_LINE;
	const __u8 rest = bytes % L2_LINE;

	if (write) {
		memset(line, L2_LINE, tail - line);
		if (rest && *tail < rest)
			*tail = rest;
		return true;
	}
	while (line < tail && *line == L2_LINE)
		line++;
	return line == tail && (!rest || *tail >= rest);
}

/* L2 is not cleared between programs, so only what this one wrote may be read. */
static void size_l2(struct validator *v, __u32 first, struct shape s, bool write)
{
	const __u32 regs[3] = { first + L2_ROW, first + L2_CHANNEL, first + L2_GROUP };
	const __u32 base = word(v, first + L2_BASE) & ~15u;
	struct lattice l = { .run = 2 * s.w, .count = { s.h, s.c, s.g } };
	const __u32 *count = l.count, *stride = l.stride;
	__u32 i, j, k;
	__u64 work;

	for (i = 0; i < 3; i++)
		l.stride[i] = count[i] > 1 ? word(v, regs[i]) & ~15u : 0;
	if (base + fold(&l) > ANE_L2_SIZE) {
		report_reg(v, DRM_ANE_RULE_L2_RANGE, first);
		return;
	}
	work = (__u64)count[0] * count[1] * count[2] * (L2_ROW_COST + l.run / L2_LINE);
	v->l2_work += work;
	if (work > L2_TENSOR_BUDGET || v->l2_work > L2_PROGRAM_BUDGET) {
		report_reg(v, DRM_ANE_RULE_TOO_COMPLEX, first);
		return;
	}
	/* What an unsized task wrote is not known. */
	if (v->out->verdict.rule)
		return;

	for (k = 0; k < count[2]; k++)
		for (j = 0; j < count[1]; j++)
			for (i = 0; i < count[0]; i++)
				if (!l2_run(v, base + i * stride[0] + j * stride[1] + k * stride[2],
					    l.run, write))
					goto unwritten;
	return;

unwritten:
	report_reg(v, DRM_ANE_RULE_L2_UNWRITTEN, first);
}

static bool has_source2(__u32 type)
{
	return type == TASK_PE2 || type == TASK_GAIN || type == TASK_REDUCE2;
}

static bool uses_dma(struct validator *v, enum port_id port)
{
	const __u32 place = field(v, port == DST ? R_L2_RESULT_CFG : R_L2_SRC_CFG, 1, 0);

	if (port == SRC2)
		return field(v, R_L2_SRC_CFG, 24, 24);
	return place == PLACE_DMA || place == PLACE_DMA_AND_L2;
}

static struct shape shape_at(struct validator *v, __u32 channels, __u32 dim)
{
	return (struct shape){ field(v, R_GROUP_CFG, 12, 0), field(v, channels, 16, 0),
			       field(v, dim, 30, 16), field(v, dim, 14, 0) };
}

static struct shape transposed(struct shape s)
{
	return (struct shape){ s.g, s.w, s.h, s.c };
}

static struct shape broadcast(struct shape s, __u32 axes)
{
	return (struct shape){ s.g, axes & 8 ? 1 : s.c, axes & 2 ? 1 : s.h, axes & 1 ? 1 : s.w };
}

static void size_sources(struct validator *v, __u32 type, struct shape in)
{
	const __u32 place = field(v, R_L2_SRC_CFG, 1, 0);
	struct shape s = broadcast(in, field(v, R_BROADCAST, 3, 0));

	if (uses_dma(v, SRC1))
		size_dma(v, SRC1, s);
	if (place == PLACE_L2 || place == PLACE_DMA_AND_L2)
		size_l2(v, R_L2_SRC1, s, place == PLACE_DMA_AND_L2);
	if (place == PLACE_CHAIN && !v->out->verdict.rule) {
		require(v, v->chain_live, DRM_ANE_RULE_L2_UNWRITTEN, R_L2_SRC_CFG);
		require_known(v, !memcmp(&s, &v->chain, sizeof(s)), R_L2_SRC_CFG);
	}
	if (!has_source2(type))
		return;

	s = broadcast(in, field(v, R_BROADCAST, 7, 4));
	if (type == TASK_GAIN) {
		s.h = 2;
		s.w = 1;
	}
	if (field(v, R_BROADCAST, 9, 9))
		s = transposed(s);
	if (uses_dma(v, SRC2))
		size_dma(v, SRC2, s);
	else
		size_l2(v, R_L2_SRC2, s, false);
}

static void size_result(struct validator *v, __u32 type, struct shape s)
{
	const __u32 place = field(v, R_L2_RESULT_CFG, 1, 0);

	if (type == TASK_REDUCE1 || type == TASK_REDUCE2) {
		s.h = 1;
		s.w = 1;
	}
	if (field(v, R_CFG, 28, 28))
		s = transposed(s);
	if (place == PLACE_DMA)
		size_dma(v, DST, s);
	if (place == PLACE_L2)
		size_l2(v, R_L2_RESULT, s, true);
	v->chain_live = place == PLACE_CHAIN;
	v->chain = s;
}

static void size_weights(struct validator *v)
{
	for (__u32 core = 0; core < ANE_CORES; core++) {
		__u64 start;

		if (!field(v, R_CORE_CFG + core, 0, 0))
			continue;
		require(v, field(v, R_WEIGHT_DMA, 6, 6), DRM_ANE_RULE_WEIGHTS, R_WEIGHT_DMA);
		start = v->regs[R_WEIGHT_BASE] + dma_bytes(v, R_CORE_OFFSET + core);
		touch(v, WEIGHTS, R_CORE_OFFSET + core, start,
		      start + dma_bytes(v, R_CORE_SIZE + core));
	}
}

/* Checking a task's mode */

struct window {
	__u32 kw, kh, sx, sy, px, py, ox, oy, lanes;
};

static struct window window_of(struct validator *v)
{
	const __u32 cfg = word(v, R_CONV_CFG);

	return (struct window){
		.kw = is_h14(v) ? bits(cfg, 5, 0) : bits(cfg, 4, 0),
		.kh = is_h14(v) ? bits(cfg, 11, 6) : bits(cfg, 9, 5),
		.sx = bits(cfg, 14, 13), .sy = bits(cfg, 16, 15),
		.px = bits(cfg, 21, 17), .py = bits(cfg, 26, 22),
		.ox = bits(cfg, 29, 28), .oy = bits(cfg, 31, 30),
		.lanes = 1u << (is_h14(v) ? field(v, R_OCG, 2, 0) : bits(cfg, 12, 10)),
	};
}

static bool convolves(struct validator *v)
{
	return field(v, R_MAC_CFG, 2, 0) == NE_CONVOLVE && !field(v, R_MAC_CFG, 3, 3);
}

/* A core that loads less than it uses computes with another program's weights. */
static void check_weight_sizes(struct validator *v, struct window k, struct shape in, __u32 cout)
{
	const __u32 cores = 1u << field(v, R_CFG, 21, 19), left = cout % (k.lanes * cores);
	const __u32 inputs = field(v, R_GROUP_CFG, 14, 14) ? field(v, R_GROUP_CFG, 31, 16) : in.c;
	const __u64 taps = round_to(k.kw, k.sx) * round_to(k.kh, k.sy);
	const __u64 per_channel = 2 * (inputs * taps + field(v, R_MAC_CFG, 4, 4)) * k.ox;
	const __u64 table = field(v, R_MAC_CFG, 17, 16) == 2 ? TABLE_BYTES : 0;

	if (convolves(v) && left > cores && left % cores) {
		report_reg(v, DRM_ANE_RULE_UNSIZED, R_COUT);
		return;
	}
	for (__u32 core = 0; core < cores && core < cout; core++) {
		const __u64 group = per_channel * (cout / cores + (core < cout % cores));
		__u64 need = table;

		/* How much sparse weights unpack to is up to their owner, who may rewrite them. */
		if (convolves(v))
			need += field(v, R_KERNEL_CFG, 8, 8) ? 1 :
				(in.g - 1) * round_to(group, 64) + group;
		if (need)
			require(v, field(v, R_CORE_CFG + core, 0, 0) &&
				dma_bytes(v, R_CORE_SIZE + core) >= need,
				DRM_ANE_RULE_WEIGHTS, R_CORE_SIZE + core);
	}
}

static void check_ne_shapes(struct validator *v, struct shape in, struct shape out)
{
	const struct window k = window_of(v);
	const __u64 per_output = field(v, R_GROUP_CFG, 31, 16);
	/* Rows pass through L2 in strips, and none is known to be shorter than 64 bytes. */
	const __u32 strip = in.w * (field(v, R_CH_CFG, 1, 0) == ELEMENT_FP16 ? 2 : 1);

	if (!k.kw || !k.kh || !k.sx || !k.sy) {
		report_reg(v, DRM_ANE_RULE_SHAPE, R_CONV_CFG);
		return;
	}
	/* The last window may start in the padding, but not beyond it. */
	require(v, (out.w - 1) / k.ox * k.sx < in.w + 2 * k.px &&
		(out.h - 1) * k.sy < in.h + 2 * k.py, DRM_ANE_RULE_SHAPE, R_OUT_DIM);
	if (field(v, R_MAC_CFG, 2, 0) != NE_BYPASS && field(v, R_GROUP_CFG, 14, 14))
		require(v, per_output && per_output * out.c <= in.c, DRM_ANE_RULE_SHAPE, R_COUT);
	else if (!convolves(v))
		require(v, out.c <= in.c, DRM_ANE_RULE_HANG, R_COUT);

	require(v, word(v, R_MAC_CFG), DRM_ANE_RULE_HANG, R_MAC_CFG);
	require(v, !word(v, R_PE_PATCH), DRM_ANE_RULE_HANG, R_PE_PATCH);
	if (uses_dma(v, SRC1))
		require(v, word(v, R_L2_SRC1 + L2_CHANNEL) >= (strip < 64 ? strip : 64),
			DRM_ANE_RULE_HANG, R_L2_SRC1 + L2_CHANNEL);
	check_weight_sizes(v, k, in, out.c);
}

static void check_ne_mode(struct validator *v)
{
	const __u32 operation = field(v, R_MAC_CFG, 2, 0);
	const struct window k = window_of(v);

	require_known(v, operation == NE_CONVOLVE || operation == NE_BYPASS ||
		      (operation == NE_MAXIMUM && field(v, R_MAC_CFG, 3, 3)), R_MAC_CFG);
	require_known(v, !(word(v, R_MAC_CFG) & ~MAC_CFG_KNOWN) && field(v, R_MAC_CFG, 17, 16) != 3,
		      R_MAC_CFG);
	require_known(v, k.oy == 1 && (k.ox == 1 || (k.ox == 2 && k.sx == 2)), R_CONV_CFG);
	require_known(v, field(v, R_CFG, 21, 19) <= 4, R_CFG);
	require_known(v, !word(v, R_BROADCAST), R_BROADCAST);
	if (convolves(v))
		require_known(v, (word(v, R_KERNEL_CFG) & ~KERNEL_CFG_KNOWN) == ELEMENT_FP16,
			      R_KERNEL_CFG);
}

static void check_pe_mode(struct validator *v, __u32 type)
{
	require_known(v, !(word(v, R_PE_CFG) & ~PE_CFG_KNOWN) && field(v, R_PE_CFG, 4, 2) <= 4 &&
		      field(v, R_PE_CFG, 13, 12) != 3, R_PE_CFG);
	require_known(v, has_source2(type) || !field(v, R_PE_CFG, 19, 19), R_PE_CFG);
	require_known(v, !field(v, R_CFG, 28, 28), R_CFG);
}

static void check_format(struct validator *v, enum port_id port)
{
	const __u32 reg = port == DST ? R_DST_FORMAT : R_SRC1_FORMAT + port;
	const __u32 l2_cfg = port == DST ? R_L2_RESULT_CFG : R_L2_SRC_CFG;
	const __u32 element = field(v, R_CH_CFG, 2 * port + 1, 2 * port);
	__u32 format;

	if (!uses_dma(v, port) || (port != SRC2 && field(v, l2_cfg, 1, 0) == PLACE_DMA_AND_L2)) {
		require_known(v, element == ELEMENT_FP16, R_CH_CFG);
		require_known(v, field(v, l2_cfg, 11, 8) <= 1, l2_cfg);
	}
	if (!uses_dma(v, port))
		return;

	format = word(v, reg);
	require(v, format, DRM_ANE_RULE_HANG, reg);
	if (port == DST)
		format &= ~FORMAT_PAD_BITS;
	/* Whether source 2 shares the interleave of source 1 is not known. */
	if (port == SRC2)
		require_known(v, field(v, R_SRC1_FORMAT, 27, 24) <= 1, reg);
	if (element != ELEMENT_FP16)
		require_known(v, port != DST && element < ELEMENT_FP16 && format == FORMAT_BYTES,
			      R_CH_CFG);
	else if (port == SRC2)
		require_known(v, format == FORMAT_FP16_SRC2 || format == FORMAT_FP16, reg);
	else
		require_known(v, format == FORMAT_FP16 ||
			      (format == FORMAT_FP16_BY_8 && field(v, l2_cfg, 1, 0) == PLACE_DMA),
			      reg);
}

static void check_mode(struct validator *v, __u32 type)
{
	for (const __u8 *reg = ane_nonzero_regs; reg < END(ane_nonzero_regs); reg++)
		require(v, word(v, *reg), DRM_ANE_RULE_HANG, *reg);
	for (const struct ane_reg_value *k = ane_known_bits; k < END(ane_known_bits); k++)
		require_known(v, !(word(v, k->reg) & ~k->value), k->reg);

	require_known(v, word(v, R_CONV_CFG_3D) == CONV_CFG_3D_FLAT ||
		      (is_h14(v) && !word(v, R_CONV_CFG_3D)), R_CONV_CFG_3D);
	require_known(v, type != TASK_POOL && type <= TASK_REDUCE2, R_CFG);
	require_known(v, field(v, R_L2_RESULT_CFG, 1, 0) != PLACE_DMA_AND_L2, R_L2_RESULT_CFG);
	if (type == TASK_NE)
		check_ne_mode(v);
	else
		check_pe_mode(v, type);
	check_format(v, SRC1);
	if (has_source2(type))
		check_format(v, SRC2);
	check_format(v, DST);
}

static void check_task(struct validator *v)
{
	const __u32 type = field(v, R_CFG, 6, 4);
	const struct shape in = shape_at(v, R_CIN, R_IN_DIM), out = shape_at(v, R_COUT, R_OUT_DIM);
	const bool reads = field(v, R_SRC1_CFG, 0, 0), writes = field(v, R_DST_CFG, 0, 0);

	check_mode(v, type);
	size_weights(v);
	if (v->unsized) {
		for (enum port_id port = SRC1; port <= DST; port++)
			if (port == DST ? writes : reads && uses_dma(v, port))
				touch(v, port, port == DST ? R_DST_CFG : R_SRC1_CFG, 0, 0);
		return;
	}

	require(v, reads == (uses_dma(v, SRC1) || uses_dma(v, SRC2)), DRM_ANE_RULE_DMA, R_SRC1_CFG);
	require(v, has_source2(type) || !uses_dma(v, SRC2), DRM_ANE_RULE_DMA, R_L2_SRC_CFG);
	require(v, writes == uses_dma(v, DST), DRM_ANE_RULE_DMA, R_DST_CFG);
	require(v, in.g, DRM_ANE_RULE_SHAPE, R_GROUP_CFG);
	require(v, in.c, DRM_ANE_RULE_SHAPE, R_CIN);
	require(v, out.c, DRM_ANE_RULE_SHAPE, R_COUT);
	require(v, in.h && in.w, DRM_ANE_RULE_SHAPE, R_IN_DIM);
	require(v, out.h && out.w, DRM_ANE_RULE_SHAPE, R_OUT_DIM);
	if (refused(v))
		return;

	if (type == TASK_NE) {
		check_ne_shapes(v, in, out);
	} else {
		require(v, out.c == in.c, DRM_ANE_RULE_SHAPE, R_COUT);
		require(v, out.h == in.h && out.w == in.w, DRM_ANE_RULE_SHAPE, R_OUT_DIM);
	}
	size_sources(v, type, in);
	size_result(v, type, out);
}

/* Parsing the stream */

static void begin_task(struct validator *v)
{
	cond_resched();
	v->unsized = false;
	v->zeros_written = 0;
	memset(v->regs, 0, sizeof(v->regs));
	memset(v->written, is_h14(v), sizeof(v->written));
	memset(v->slots, 0xff, sizeof(v->slots));
}

/* Returns the register's number, or -1 if tasks may not write it. */
static int write_reg(struct validator *v, __u32 address, __u32 value)
{
	const struct ane_reg_range *r = v->last_range;
	int reg;

	/* The ranges ascend, and so do a record's addresses. */
	if (address < r->address)
		r = v->ranges;
	while (r->count && address - r->address >= 4u * r->count)
		r++;
	if (!r->count || address % 4) {
		report(v, DRM_ANE_RULE_REGISTER, address, value);
		return -1;
	}
	v->last_range = r;
	if (r->first >= R_COUNT) {
		v->zeros_written |= (__u32)(r->first == R_UNKNOWN) << address / 4 % 32;
		if (r->first != R_HINT && value)
			report(v, DRM_ANE_RULE_UNSIZED, address, value);
		return r->first;
	}
	reg = r->first + (address - r->address) / 4;
	v->regs[reg] = value;
	v->written[reg] = true;
	return reg;
}

static __u32 h13_slot(__u32 header, unsigned int shift)
{
	return header >> shift & 0x20 ? header >> shift & 0x1f : DRM_ANE_NO_SLOT;
}

static void h13_parse(struct validator *v, const __u32 *task, __u32 words)
{
	const bool waits = bits(task[6], 24, 24);
	__u32 at = 10 + waits;

	/* The task would be skipped, or would disable its queue. */
	require_header(v, !(task[6] & 0x80000200), DRM_ANE_RULE_HEADER, task, 6);
	require_header(v, !(task[6] & ~0x3100f900), DRM_ANE_RULE_UNSIZED, task, 6);
	require_header(v, !bits(task[8], 22, 18), DRM_ANE_RULE_HEADER, task, 8);
	require_header(v, !bits(task[8], 31, 27), DRM_ANE_RULE_UNSIZED, task, 8);
	require_header(v, !bits(task[9], 31, 6), DRM_ANE_RULE_UNSIZED, task, 9);
	/* One source has word 9 decide the header's length. A task must parse alike either way. */
	require_header(v, waits == (bits(task[9], 1, 0) == 3), DRM_ANE_RULE_UNSIZED, task, 9);
	if (waits)
		require_header(v, task[10] < v->task, DRM_ANE_RULE_HEADER, task, 10);
	v->slots[SRC1] = h13_slot(task[8], 0);
	v->slots[SRC2] = h13_slot(task[8], 6);
	v->slots[DST] = h13_slot(task[8], 12);
	v->slots[WEIGHTS] = h13_slot(task[9], 0);

	while (at < words) {
		const __u32 record = task[at++], count = bits(record, 31, 26) + 1;

		if (count > words - at) {
			report(v, DRM_ANE_RULE_RECORD, bits(record, 25, 0), record);
			return;
		}
		for (__u32 i = 0; i < count; i++)
			write_reg(v, bits(record, 25, 0) + 4 * i, task[at++]);
	}
	if (v->zeros_written != H13_ZERO_REGS)
		report(v, DRM_ANE_RULE_UNWRITTEN, DRM_ANE_WHERE_NONE, 0);
}

/* Only the last task may announce the end, or a job could seem finished while it runs. */
static void h13_seal(struct validator *v, __u32 *task, bool last)
{
	task[0] = v->task | (v->task ? 1u << 24 : ANE_NETWORK_ID << 16) | (__u32)last << 25;
	task[1] &= last ? 0xffff : 0x1ffffff;
	task[2] = 0x400 | (task[2] & 0x08) | (last ? 0x22 : 0);
	task[3] = 0;
	task[4] = (task[4] & 0xfff868) | (last ? 0x6a : 0);
	task[5] = 0;
	task[7] = last ? 0 : task[7];
	task[8] = (task[8] & ~(1u << 23)) | (__u32)!last << 23;
}

static void h13_walk(struct validator *v)
{
	const struct ane_stream *s = v->stream;
	__u32 offset = 0, size = s->first_task_size;

	for (; v->task < s->task_count && !refused(v); v->task++) {
		__u32 *task;

		if (offset < v->out->used_size || offset % 256 || offset > s->size ||
		    size % 4 || size < 4 * 11 || size > 2048 || size > s->size - offset) {
			report(v, DRM_ANE_RULE_CHAIN, DRM_ANE_WHERE_NONE, offset);
			return;
		}
		task = s->words + offset / 4;
		begin_task(v);
		h13_parse(v, task, size / 4);
		check_task(v);
		h13_seal(v, task, v->task + 1 == s->task_count);
		v->out->used_size = offset + size;
		offset = task[7];
		size = 4 * (bits(task[1], 24, 16) + 1);
	}
}

static int h14_port(int reg)
{
	return reg == R_SRC1 ? SRC1 : reg == R_SRC2 ? SRC2 : reg == R_DST ? DST :
	       reg == R_WEIGHT_BASE ? WEIGHTS : -1;
}

/* The firmware fills only the slots that it is told of. */
static void h14_use_side_channel(struct validator *v, __u32 slot, __u32 address, __u32 offset)
{
	report(v, DRM_ANE_RULE_UNSIZED, address, offset);
	v->out->slots[slot].flags |= DRM_ANE_SLOT_READ | DRM_ANE_SLOT_INPUT;
}

static void h14_set_base(struct validator *v, __u32 record, const __u32 *values)
{
	const __u32 address = 4 * bits(record, 14, 0), slot = bits(record, 28, 23);
	const int reg = write_reg(v, address, values[0]);

	if (values[1] || values[0] % 64)
		report(v, DRM_ANE_RULE_EXTENT, address, values[1] ? values[1] : values[0]);
	else if (slot >= ANE_H14_SLOTS)
		report(v, DRM_ANE_RULE_SLOT, address, slot);
	else if (h14_port(reg) >= 0)
		v->slots[h14_port(reg)] = slot;
	else if (reg != R_UNKNOWN_ADDRESS)
		report(v, DRM_ANE_RULE_REGISTER, address, values[0]);
	else
		h14_use_side_channel(v, slot, address, values[0]);
}

static void h14_parse(struct validator *v, const __u32 *task, __u32 words)
{
	__u32 at = 8 + (bits(task[7], 1, 0) == 3);

	require_header(v, task[6] <= 1, DRM_ANE_RULE_UNSIZED, task, 6);
	require_header(v, (task[7] & ~0x70000) == 1, DRM_ANE_RULE_UNSIZED, task, 7);
	for (const struct ane_reg_value *d = ane_h14_defaults; d < END(ane_h14_defaults); d++)
		v->regs[d->reg] = d->value;

	while (at < words) {
		const __u32 record = task[at++], masked = record >> 31;
		const bool base = !masked && bits(record, 29, 29);
		/* Bit i stands for the register i words on. */
		__u64 regs = masked ? bits(record, 30, 15) << 1 | 1 :
				      ~0ull >> (63 - bits(record, 20, 15));
		__u32 address = 4 * bits(record, 14, 0), count = 0;

		for (__u64 rest = regs; rest; rest &= rest - 1)
			count++;
		if (count > words - at || (base && count != 2) ||
		    (!masked && record & (base ? 0x40600000 : 0x7fe00000))) {
			report(v, DRM_ANE_RULE_RECORD, address, record);
			return;
		}
		if (base) {
			h14_set_base(v, record, &task[at]);
			at += 2;
			continue;
		}
		/* A base written as a plain value would be an absolute address. */
		for (; regs; regs >>= 1, address += 4)
			if (regs & 1 && h14_port(write_reg(v, address, task[at++])) >= 0)
				report(v, DRM_ANE_RULE_REGISTER, address, task[at - 1]);
	}
}

/* The firmware expects one empty frame, and then tasks with nothing between them. */
static void h14_walk(struct validator *v)
{
	const struct ane_stream *s = v->stream;
	const __u32 total = s->size / 4;
	__u32 from = 0, to = 4;

	for (; v->task < s->task_count && !refused(v); v->task++) {
		__u32 words = 0, *task;

		for (; from < total && !words; from += words ? 0 : 4)
			words = bits(s->words[from], 26, 16);
		if (!from || words < 9 || words > total - from) {
			report(v, DRM_ANE_RULE_CHAIN, DRM_ANE_WHERE_NONE, 4 * from);
			return;
		}
		task = memmove(s->words + to, s->words + from, sizeof(*task) * words);
		memset(s->words + v->out->used_size / 4, 0, sizeof(*task) * to - v->out->used_size);
		begin_task(v);
		h14_parse(v, task, words);
		check_task(v);

		task[0] = v->task | words << 16;
		task[2] = (v->task ? 0 : 0x08) | (v->task + 1 == s->task_count ? 0x22 : 0);
		task[3] = 0;
		task[4] &= 0xfff868;
		task[5] = 0;
		v->out->used_size = 4 * (to + words);
		from += round_to(words, 4);
		to += round_to(words, 4);
	}
}

enum drm_ane_rule ane_validate(const struct ane_stream *stream, struct ane_footprint *footprint,
			       void *scratch)
{
	struct validator *v = memset(scratch, 0, sizeof(*v));

	v->stream = stream;
	v->out = memset(footprint, 0, sizeof(*footprint));
	v->ranges = is_h14(v) ? ane_h14_ranges : ane_h13_ranges;
	v->last_range = v->ranges;

	if (!stream->task_count || stream->task_count > ANE_MAX_TASKS ||
	    stream->size > ANE_MAX_STREAM_SIZE)
		report(v, DRM_ANE_RULE_CHAIN, DRM_ANE_WHERE_NONE, stream->task_count);
	else if (stream->generation == 13)
		h13_walk(v);
	else if (stream->generation == 14)
		h14_walk(v);
	else
		report(v, DRM_ANE_RULE_GENERATION, DRM_ANE_WHERE_NONE, stream->generation);
	return footprint->verdict.rule;
}
