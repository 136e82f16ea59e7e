/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#ifndef ANE_STATUS_H
#define ANE_STATUS_H

struct ane_device;
struct drm_device;
struct drm_file;

extern const struct attribute_group *ane_sysfs_groups[];

void ane_debugfs_init(struct ane_device *ane);
int ane_ioctl_query(struct drm_device *drm, void *data, struct drm_file *file);

#endif
