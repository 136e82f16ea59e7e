/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#ifndef ANE_PROGRAM_H
#define ANE_PROGRAM_H

#include "ane_buffer.h"
#include "ane_code.h"

#define ANE_MAX_PROGRAMS	1024
#define ANE_WEIGHT_SLOT		1

/* A validated stream that only the kernel can change. */
struct ane_program {
	struct kref ref;
	struct ane_client *client;
	struct ane_code code;
	/* Only if it came through the earlier drivers' PROG_LOAD. */
	struct ane_abi2_program *abi2;
	/* A bit for each slot that a job must bind. */
	u64 needed_slots;
	u32 constant_count;
	struct ane_binding constants[];
};

static inline bool ane_program_is_sized(const struct ane_program *program)
{
	return program->code.footprint.verdict.rule == DRM_ANE_RULE_NONE;
}

static inline bool ane_program_fits(const struct ane_program *program,
				    const struct ane_binding *binding)
{
	return program->code.footprint.slots[binding->slot].extent <= ane_binding_size(binding);
}

bool ane_unsized_allowed(struct ane_device *ane);

struct ane_program *ane_program_alloc(struct ane_client *client, u32 stream_size,
				      u32 constant_count);
int ane_program_add_constant(struct ane_program *program, struct ane_binding binding);
int ane_program_seal(struct ane_program *program, bool strict);
int ane_program_publish(struct ane_program *program, u32 *handle);
struct ane_program *ane_program_lookup(struct ane_client *client, u32 handle);
void ane_program_put(struct ane_program *program);

int ane_ioctl_program_create(struct drm_device *drm, void *data, struct drm_file *file);
int ane_ioctl_program_destroy(struct drm_device *drm, void *data, struct drm_file *file);

#endif
