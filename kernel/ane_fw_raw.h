/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#ifndef ANE_FW_RAW_H
#define ANE_FW_RAW_H

struct drm_device;
struct drm_file;

int ane_ioctl_fw_send(struct drm_device *drm, void *data, struct drm_file *file);
int ane_ioctl_fw_address(struct drm_device *drm, void *data, struct drm_file *file);
int ane_ioctl_fw_restart(struct drm_device *drm, void *data, struct drm_file *file);

#endif
