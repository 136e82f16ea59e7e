// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Constants with no name here have no known meaning. They are the bytes that have run. */

#include "ane_fw_bytes.h"
#include "ane_fw_image.h"
#include "ane_fw_wire.h"

#define RECORD_SIZE		0x30
#define GENERIC_ENTRIES		0x208
#define CORE_COUNT		16
#define SCRATCH_SLOT		3
#define ID_FIRST_OUTPUT		4
#define ID_FIRST_INPUT		5
#define ID_SCRATCH		0x40
#define CALL_PRIORITY		2
/* The slot of POWER_DOWN never comes back, but the firmware clears this status. */
#define POWER_DOWN_MARKER	0xa55a

static void put32(void *to, __u32 offset, __u32 value)
{
	ane_store(to, offset, 4, value);
}

static void put64(void *to, __u32 offset, __u64 value)
{
	ane_store(to, offset, 8, value);
}

static __u32 clear(void *to, __u32 size)
{
	memset(to, 0, size);
	return size;
}

static __u32 command(void *to, __u16 id, __u32 size)
{
	clear(to, size);
	ane_store(to, ANE_FW_HEADER_ID, 2, id);
	return size;
}

static void plan_buffer(struct ane_fw_layout *layout, const struct drm_ane_slot *slots, __u8 slot,
			__u8 id, __u8 output)
{
	/* The extent of a slot that could not be sized is 0, and any binding is a line long. */
	const __u64 size = slots[slot].extent ? slots[slot].extent : DRM_ANE_BINDING_ALIGN;

	layout->buffers[layout->count++] = (struct ane_fw_buffer){ slot, id, output, size };
	layout->targets[slot] = id;
}

/* The proven order: the inputs, scratch declared as one more, and then the outputs. */
void ane_fw_plan(struct ane_fw_layout *layout, const struct drm_ane_slot *slots,
		 int kernel_in_slot_1)
{
	__u8 next_id = ID_FIRST_INPUT, outputs = 0, slot;

	memset(layout, 0, sizeof(*layout));
	if (slots[0].flags)
		layout->targets[0] = ANE_FW_TEXT;
	if (slots[1].flags && kernel_in_slot_1)
		layout->targets[1] = ANE_FW_KERNEL;

	for (slot = 1; slot < ANE_H14_SLOTS; slot++)
		if (slots[slot].flags && !(slots[slot].flags & DRM_ANE_SLOT_WRITE) &&
		    !layout->targets[slot])
			plan_buffer(layout, slots, slot, next_id++, 0);
	if (slots[SCRATCH_SLOT].flags == (DRM_ANE_SLOT_READ | DRM_ANE_SLOT_WRITE))
		plan_buffer(layout, slots, SCRATCH_SLOT, ID_SCRATCH, 0);
	for (slot = 1; slot < ANE_H14_SLOTS; slot++)
		if (slots[slot].flags && !layout->targets[slot])
			plan_buffer(layout, slots, slot, outputs++ ? next_id++ : ID_FIRST_OUTPUT,
				    1);
}

__u32 ane_fw_build_init(void *to, const struct ane_fw_boot_memory *memory)
{
	const __u32 size = clear(to, 0x174);

	put64(to, 0x00, memory->image);
	put64(to, 0x08, memory->ipc.address);
	put64(to, 0x10, ANE_FW_IMAGE_FOOTPRINT);
	put64(to, 0x18, 0x10000000 - ANE_FW_IMAGE_FOOTPRINT);
	put64(to, 0x20, memory->heap.size ? memory->heap.address : 0);
	put64(to, 0x28, memory->heap.size);
	put64(to, 0x50, memory->ipc.size);
	put64(to, 0x58, memory->pool);
	put64(to, 0x60, ANE_FW_POOL_SIZE);
	put32(to, 0x68, 0x40);	/* option words that follow */
	put32(to, 0xf0, 1);	/* no napping, or no command is answered */
	put32(to, 0x12c, 4);
	return size;
}

__u32 ane_fw_build_generic(void *to, const struct ane_fw_layout *layout)
{
	const __u32 size = clear(to, GENERIC_ENTRIES + RECORD_SIZE * layout->count);

	put32(to, 0, 1);
	put32(to, 4, CORE_COUNT);
	put32(to, GENERIC_ENTRIES - 4, layout->count);
	for (__u32 i = 0, at = GENERIC_ENTRIES; i < layout->count; i++, at += RECORD_SIZE) {
		const struct ane_fw_buffer *buffer = &layout->buffers[i];

		put32(to, at, 1);
		put32(to, at + 0x04, buffer->id);
		put32(to, at + 0x08, buffer->output);
		put32(to, at + 0x10, buffer->output + 1);
		put64(to, at + 0x20, buffer->size);
		put32(to, at + 0x28, 0xffff);
	}
	return size;
}

__u32 ane_fw_build_operation(void *to, const struct ane_fw_layout *layout)
{
	const __u32 size = clear(to, 0x410);
	__u32 pairs = 0;

	put32(to, 0, 1);
	for (__u32 slot = 0; slot < ANE_H14_SLOTS; slot++) {
		if (!layout->targets[slot])
			continue;
		put32(to, ANE_FW_OPERATION_PAIRS + 8 * pairs, slot);
		put32(to, ANE_FW_OPERATION_PAIRS + 8 * pairs++ + 4, layout->targets[slot]);
	}
	put32(to, ANE_FW_OPERATION_PAIR_COUNT, pairs);
	return size;
}

/* One procedure, of operation 0 and one text segment. */
__u32 ane_fw_build_procedure(void *to)
{
	const __u32 size = clear(to, 0x38);

	put32(to, 0x00, 1);
	put64(to, 0x08, 0x18);
	put64(to, 0x10, 0x20);
	put32(to, 0x18, 1);
	put32(to, 0x1c, 3);
	put32(to, 0x28, 1);
	put32(to, 0x30, 0xffffffff);
	put32(to, 0x34, 4);
	return size;
}

__u32 ane_fw_build_text_properties(void *to, __u32 task_count, __u32 text_size)
{
	const __u32 size = clear(to, 0x28);

	put32(to, 0, 1);
	put32(to, ANE_FW_TEXT_TASK_COUNT, task_count);
	put64(to, 0x20, text_size);
	return size;
}

__u32 ane_fw_build_config_get(void *to)
{
	return command(to, ANE_FW_CMD_CONFIG_GET, ANE_FW_LEN_CONFIG_GET);
}

__u32 ane_fw_build_power_down(void *to)
{
	const __u32 size = command(to, ANE_FW_CMD_POWER_DOWN, ANE_FW_LEN_POWER_DOWN);

	ane_store(to, ANE_FW_HEADER_STATUS, 2, POWER_DOWN_MARKER);
	return size;
}

__u32 ane_fw_build_load(void *to, const struct ane_fw_range *sections)
{
	const __u32 size = command(to, ANE_FW_CMD_LOAD_PROGRAM, ANE_FW_LEN_LOAD_PROGRAM);

	for (__u32 id = 1; id < ANE_FW_SECTION_IDS; id++) {
		const __u32 at = ANE_FW_LOAD_PROGRAM_SECTION + RECORD_SIZE * (id - 1);

		if (!sections[id].size)
			continue;
		put32(to, at + ANE_FW_LOAD_PROGRAM_SECTION_PRESENT, 1);
		put32(to, at + ANE_FW_LOAD_PROGRAM_SECTION_ID, id);
		put64(to, at + ANE_FW_LOAD_PROGRAM_SECTION_ADDRESS, sections[id].address);
		put64(to, at + ANE_FW_LOAD_PROGRAM_SECTION_SIZE, sections[id].size);
	}
	put32(to, ANE_FW_LOAD_PROGRAM_PROGRAM, ANE_FW_NO_ID);
	return size;
}

__u32 ane_fw_build_unload(void *to, __u32 program)
{
	const __u32 size = command(to, ANE_FW_CMD_UNLOAD_PROGRAM, ANE_FW_LEN_UNLOAD_PROGRAM);

	put32(to, ANE_FW_UNLOAD_PROGRAM_PROGRAM, program);
	return size;
}

__u32 ane_fw_build_create(void *to, __u32 program)
{
	const __u32 size = command(to, ANE_FW_CMD_CREATE_PROCESS, ANE_FW_LEN_CREATE_PROCESS);

	put32(to, ANE_FW_CREATE_PROCESS_PROGRAM, program);
	put32(to, ANE_FW_CREATE_PROCESS_PROCESS, ANE_FW_NO_ID);
	return size;
}

__u32 ane_fw_build_terminate(void *to, __u32 program, __u32 process)
{
	const __u32 size = command(to, ANE_FW_CMD_TERMINATE_PROCESS, ANE_FW_LEN_TERMINATE_PROCESS);

	put32(to, ANE_FW_TERMINATE_PROCESS_PROGRAM, program);
	put32(to, ANE_FW_TERMINATE_PROCESS_PROCESS, process);
	return size;
}

__u32 ane_fw_build_call(void *to, __u32 program, __u32 process, const struct ane_fw_layout *layout,
			const __u64 *addresses, const __u32 *sizes)
{
	__u32 at = ANE_FW_PROCEDURE_CALL_BUFFER;
	const __u32 size = command(to, ANE_FW_CMD_PROCEDURE_CALL, at + RECORD_SIZE * layout->count);

	put32(to, ANE_FW_PROCEDURE_CALL_PROGRAM, program);
	put32(to, ANE_FW_PROCEDURE_CALL_PROCESS, process);
	put32(to, ANE_FW_PROCEDURE_CALL_PRIORITY, CALL_PRIORITY);
	put64(to, ANE_FW_PROCEDURE_CALL_COOKIE, ANE_FW_COOKIE);
	put32(to, ANE_FW_PROCEDURE_CALL_COUNT, layout->count);
	for (__u32 i = 0; i < layout->count; i++, at += RECORD_SIZE) {
		const struct ane_fw_buffer *buffer = &layout->buffers[i];

		put32(to, at + ANE_FW_PROCEDURE_CALL_BUFFER_PRESENT, 1);
		put32(to, at + ANE_FW_PROCEDURE_CALL_BUFFER_ID, buffer->id);
		put32(to, at + ANE_FW_PROCEDURE_CALL_BUFFER_TYPE, buffer->output);
		put64(to, at + ANE_FW_PROCEDURE_CALL_BUFFER_ADDRESS, addresses[buffer->slot]);
		put64(to, at + ANE_FW_PROCEDURE_CALL_BUFFER_SIZE, sizes[buffer->slot]);
	}
	return size;
}
