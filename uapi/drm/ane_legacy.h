/* SPDX-License-Identifier: (GPL-2.0-only WITH Linux-syscall-note) OR MIT */
#ifndef _UAPI_ANE_LEGACY_H_
#define _UAPI_ANE_LEGACY_H_

#ifdef __KERNEL__
#include <drm/drm.h>
#else
#include <drm.h>	/* from libdrm */
#endif

#if defined(__cplusplus)
extern "C" {
#endif

/**
 * DOC: The interface of the earlier drivers
 *
 * These ioctls keep programs written for eiln's, omarchy's and aurora's drivers
 * working. New programs use ane_drm.h. Indices 0x04 to 0x08 are those drivers'
 * for later chips; an M1 refuses them with EINVAL.
 *
 * Bad padding and unknown handles are both EINVAL here. While the engine is
 * wedged, SUBMIT fails with ECANCELED and BO_INIT and BO_FREE with ENODEV.
 */
#define DRM_ANE_GET_CAPS	0x00
#define DRM_ANE_BO_INIT		0x01
#define DRM_ANE_BO_FREE		0x02
#define DRM_ANE_SUBMIT		0x03

#define DRM_ANE_TILE_COUNT	32
#define DRM_ANE_FIFO_NID	0x40
#define DRM_ANE_CMD_GRAN	16

/**
 * struct drm_ane_get_caps - Describes the interface.
 * @flags: Zero.
 * @size: Out: bytes filled in.
 * @abi_version: Out: the DRM major version.
 * @chip_family: Out: 13 for M1.
 * @section_size: Out: 0 on M1.
 * @bind_size: Out: 0 on M1.
 * @exec_io_size: Out: 0 on M1.
 * @pad: Zero.
 */
struct drm_ane_get_caps {
	__u32 flags;
	__u32 size;
	__u32 abi_version;
	__u32 chip_family;
	__u32 section_size;
	__u32 bind_size;
	__u32 exec_io_size;
	__u32 pad;
};

/**
 * struct drm_ane_bo_init - Creates a zeroed buffer.
 * @handle: Out: the GEM handle.
 * @pad: Zero.
 * @size: Bytes wanted, not 0. ENOSPC if the address space has no room.
 * @offset: Out: the offset to pass to mmap().
 */
struct drm_ane_bo_init {
	__u32 handle;
	__u32 pad;
	__u64 size;
	__u64 offset;
};

/**
 * struct drm_ane_bo_free - Closes a buffer's handle.
 * @handle: The buffer.
 * @pad: Zero.
 */
struct drm_ane_bo_free {
	__u32 handle;
	__u32 pad;
};

/**
 * struct drm_ane_submit - Runs a program, and blocks until it has ended.
 * @tsk_size: Bytes of descriptors at the start of buffer 0. Slot 1 points after
 *	them, at the next multiple of DRM_ANE_CMD_GRAN.
 * @td_count: Tasks to run.
 * @td_size: Bytes in the first task.
 * @handles: The buffer of each slot, or 0. Entry 1 must be 0.
 * @btsp_handle: A buffer that starts with the first task. That copy runs.
 * @pad: Zero.
 *
 * The descriptors are copied and validated at each call. One that breaks a rule
 * or outgrows its buffers is EINVAL, and one that cannot be sized EPERM, as for
 * DRM_IOCTL_ANE_PROGRAM_CREATE. A hang is ETIMEDOUT and a fault EIO. Only a
 * fatal signal interrupts the call.
 */
struct drm_ane_submit {
	__u64 tsk_size;
	__u32 td_count;
	__u32 td_size;
	__u32 handles[DRM_ANE_TILE_COUNT];
	__u32 btsp_handle;
	__u32 pad;
};

#define DRM_IOCTL_ANE_GET_CAPS \
	DRM_IOWR(DRM_COMMAND_BASE + DRM_ANE_GET_CAPS, struct drm_ane_get_caps)
#define DRM_IOCTL_ANE_BO_INIT \
	DRM_IOWR(DRM_COMMAND_BASE + DRM_ANE_BO_INIT, struct drm_ane_bo_init)
#define DRM_IOCTL_ANE_BO_FREE \
	DRM_IOWR(DRM_COMMAND_BASE + DRM_ANE_BO_FREE, struct drm_ane_bo_free)
#define DRM_IOCTL_ANE_SUBMIT \
	DRM_IOWR(DRM_COMMAND_BASE + DRM_ANE_SUBMIT, struct drm_ane_submit)

#if defined(__cplusplus)
}
#endif

#endif /* _UAPI_ANE_LEGACY_H_ */
