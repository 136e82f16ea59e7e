/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#ifndef ANE_LEGACY_H
#define ANE_LEGACY_H

struct drm_device;
struct drm_file;

int ane_ioctl_get_caps(struct drm_device *drm, void *data, struct drm_file *file);
int ane_ioctl_bo_init(struct drm_device *drm, void *data, struct drm_file *file);
int ane_ioctl_bo_free(struct drm_device *drm, void *data, struct drm_file *file);
int ane_ioctl_submit(struct drm_device *drm, void *data, struct drm_file *file);

#endif
