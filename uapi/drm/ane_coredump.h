/* SPDX-License-Identifier: (GPL-2.0-only WITH Linux-syscall-note) OR MIT */
#ifndef _UAPI_ANE_COREDUMP_H_
#define _UAPI_ANE_COREDUMP_H_

#include <linux/types.h>

/**
 * DOC: Core dumps
 *
 * A job that hangs or faults leaves a dump in /sys/class/devcoredump. It is a
 * header followed by sections, all little-endian. Each section starts on a
 * multiple of 8. Readers skip sections that they do not know, and bytes that a
 * later driver adds at the end of the header or of an element.
 *
 * A dump holds the job's descriptors, but none of its weights or tensors.
 */
#define ANE_DUMP_MAGIC		"ANECORE"
#define ANE_DUMP_VERSION	1

/**
 * struct ane_dump_header - The start of a dump.
 * @magic: ANE_DUMP_MAGIC, with its NUL.
 * @version: ANE_DUMP_VERSION. It changes only if old readers would misread.
 * @header_size: Offset of the first section.
 * @soc: As in &struct drm_ane_device_info.
 * @generation: Likewise.
 * @status: The job's negative errno.
 * @pid: The process that opened the client.
 * @comm: Its name. It may hold any bytes.
 * @job_id: The job.
 * @start_ns: When it started.
 * @end_ns: When the driver gave up on it.
 * @task_count: Tasks in its program.
 * @first_task_size: Bytes in the first of them.
 */
struct ane_dump_header {
	char magic[8];
	__u32 version;
	__u32 header_size;
	__u32 soc;
	__u32 generation;
	__s32 status;
	__u32 pid;
	char comm[16];
	__u64 job_id;
	__u64 start_ns;
	__u64 end_ns;
	__u32 task_count;
	__u32 first_task_size;
};

enum ane_dump_section_type {
	/* struct ane_dump_register. Empty after a fault, when reading is unsafe. */
	ANE_DUMP_REGISTERS = 1,
	/* struct ane_dump_dart, one for each DART. */
	ANE_DUMP_DARTS,
	/* struct ane_dump_slot, one for each bound slot. */
	ANE_DUMP_SLOTS,
	/* Bytes: the descriptors, as the engine saw them. */
	ANE_DUMP_STREAM,
};

/**
 * struct ane_dump_section - Precedes an array.
 * @type: An enum ane_dump_section_type.
 * @element_size: Bytes in each element.
 * @count: Number of elements.
 */
struct ane_dump_section {
	__u32 type;
	__u32 element_size;
	__u64 count;
};

/**
 * struct ane_dump_register - A register of the engine.
 * @name: Its name, padded with NULs.
 * @offset: Its place in the engine's window.
 * @value: What it read.
 */
struct ane_dump_register {
	char name[16];
	__u32 offset;
	__u32 value;
};

/**
 * struct ane_dump_dart - The error state of a DART.
 * @error: Its error register; bit 31 is set if it faulted.
 * @pad: Zero.
 * @address: The device address of the fault.
 */
struct ane_dump_dart {
	__u32 error;
	__u32 pad;
	__u64 address;
};

/**
 * struct ane_dump_slot - A binding of the job.
 * @slot: The slot.
 * @flags: DRM_ANE_SLOT_*.
 * @address: Its device address.
 * @size: Bytes from there to the end of the buffer.
 */
struct ane_dump_slot {
	__u32 slot;
	__u32 flags;
	__u64 address;
	__u64 size;
};

#endif /* _UAPI_ANE_COREDUMP_H_ */
