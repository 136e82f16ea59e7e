/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#ifndef ANE_PROGRAM_H
#define ANE_PROGRAM_H

#include "ane_buffer.h"
#include "ane_validate.h"

#define ANE_MAX_PROGRAMS 1024

/* A validated stream that only the kernel can change. Its client outlives it. */
struct ane_program {
	struct kref ref;
	struct ane_client *client;
	struct ane_block block;
	/* Its words are the block's; its read-only slots are those of the constants. */
	struct ane_stream stream;
	struct ane_footprint footprint;
	/* A bit for each slot that a job must bind. */
	u64 needed_slots;
	u32 constant_count;
	struct ane_binding constants[];
};

static inline bool ane_program_is_sized(const struct ane_program *program)
{
	return program->footprint.verdict.rule == DRM_ANE_RULE_NONE;
}

static inline bool ane_program_fits(const struct ane_program *program,
				    const struct ane_binding *binding)
{
	return program->footprint.slots[binding->slot].extent <= ane_binding_size(binding);
}

bool ane_unsized_allowed(struct ane_device *ane);

struct ane_program *ane_program_alloc(struct ane_client *client, u32 stream_size,
				      u32 constant_count);
int ane_program_add_constant(struct ane_program *program, struct ane_binding binding);
int ane_program_seal(struct ane_program *program, bool strict);
struct ane_program *ane_program_lookup(struct ane_client *client, u32 handle);
void ane_program_put(struct ane_program *program);

int ane_ioctl_program_create(struct drm_device *drm, void *data, struct drm_file *file);
int ane_ioctl_program_destroy(struct drm_device *drm, void *data, struct drm_file *file);

#endif
