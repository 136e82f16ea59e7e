/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Every byte that the driver sends to the firmware, which answers bad input by
 * spinning for ever. Freestanding, so that it is tested in user space.
 *
 * Each function clears and fills @to, and returns how many bytes that was.
 */
#ifndef ANE_FW_WIRE_H
#define ANE_FW_WIRE_H

#include "ane_fw_commands.h"
#include "ane_validate.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Enough for any command, and for any section that the driver builds. */
#define ANE_FW_WIRE_MAX		0x4000
#define ANE_FW_NO_ID		0xffffffffu
#define ANE_FW_COOKIE		0xadd0
#define ANE_FW_POOL_SIZE	0x40000

enum ane_fw_section_id {
	ANE_FW_GENERIC = 1,
	ANE_FW_KERNEL = 2,
	ANE_FW_TEXT = 3,
	ANE_FW_OPERATION = 4,
	ANE_FW_PROCEDURE = 5,
	ANE_FW_TEXT_PROPERTIES = 7,
	ANE_FW_SECTION_IDS = 10,
};

#define ANE_FW_OPERATION_PAIR_COUNT	0x0c
#define ANE_FW_OPERATION_PAIRS		0x10
#define ANE_FW_TEXT_TASK_COUNT		0x0c

struct ane_fw_range {
	__u64 address, size;
};

/* The buffers of a call, in the order that the firmware expects. */
struct ane_fw_layout {
	__u32 count;
	struct ane_fw_buffer {
		__u8 slot, id, output;
		__u64 size;
	} buffers[DRM_ANE_MAX_SLOTS];
	/* For each slot a buffer's id, ANE_FW_KERNEL, ANE_FW_TEXT, or 0 if it is unused. */
	__u8 targets[DRM_ANE_MAX_SLOTS];
};

struct ane_fw_boot_memory {
	__u64 image, pool;
	struct ane_fw_range ipc, heap;
};

/* Unless slot 1 is the kernel section, it is passed with each call like an input. */
void ane_fw_plan(struct ane_fw_layout *layout, const struct drm_ane_slot *slots,
		 int kernel_in_slot_1);

__u32 ane_fw_build_init(void *to, const struct ane_fw_boot_memory *memory);

__u32 ane_fw_build_generic(void *to, const struct ane_fw_layout *layout);
__u32 ane_fw_build_operation(void *to, const struct ane_fw_layout *layout);
__u32 ane_fw_build_procedure(void *to);
__u32 ane_fw_build_text_properties(void *to, __u32 task_count, __u32 text_size);

__u32 ane_fw_build_config_get(void *to);
__u32 ane_fw_build_power_down(void *to);
/* @sections is indexed by id; an absent one has size 0. */
__u32 ane_fw_build_load(void *to, const struct ane_fw_range *sections);
__u32 ane_fw_build_unload(void *to, __u32 program);
__u32 ane_fw_build_create(void *to, __u32 program);
__u32 ane_fw_build_terminate(void *to, __u32 program, __u32 process);
/* @addresses and @sizes are indexed by slot. */
__u32 ane_fw_build_call(void *to, __u32 program, __u32 process, const struct ane_fw_layout *layout,
			const __u64 *addresses, const __u32 *sizes);

#ifdef __cplusplus
}
#endif

#endif
