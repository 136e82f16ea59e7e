/* SPDX-License-Identifier: (GPL-2.0-only WITH Linux-syscall-note) OR MIT */
/* What the baseline driver has beside BO_INIT, BO_FREE and SUBMIT. */
#ifndef BARE_DRM_H
#define BARE_DRM_H

#include <drm/ane_legacy.h>

#define DRM_BARE_QUEUE 0x04

struct drm_bare_queue {
	/* The address of as many struct drm_ane_submit as count says. */
	__u64 jobs;
	__u32 count;
	/* Gets the last job's fence. */
	__u32 syncobj;
};

#define DRM_IOCTL_BARE_QUEUE DRM_IOW(DRM_COMMAND_BASE + DRM_BARE_QUEUE, struct drm_bare_queue)

#endif
