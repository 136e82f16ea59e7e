/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#ifndef ANE_SUBMIT_H
#define ANE_SUBMIT_H

#define ANE_MAX_SUBMIT_JOBS	256
#define ANE_MAX_SYNCS		32

struct ane_job;
struct drm_device;
struct drm_file;

int ane_submit_legacy(struct ane_job *job, struct drm_file *file);
int ane_ioctl_job_submit(struct drm_device *drm, void *data, struct drm_file *file);

#endif
