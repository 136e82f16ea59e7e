// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The ioctls of the earlier drivers, on top of our own objects. */

#include <drm/ane_legacy.h>
#include <drm/drm_drv.h>
#include <drm/drm_file.h>

#include "ane_client.h"
#include "ane_device.h"
#include "ane_job.h"
#include "ane_legacy.h"
#include "ane_submit.h"

static bool ane_is_wedged(struct drm_device *drm)
{
	return READ_ONCE(to_ane(drm)->engine.wedged);
}

int ane_ioctl_get_caps(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct drm_ane_get_caps *args = data;

	if (args->flags || args->pad)
		return -EINVAL;
	*args = (struct drm_ane_get_caps){
		.size = sizeof(*args),
		.abi_version = drm->driver->major,
		.chip_family = to_ane(drm)->soc->generation,
	};
	if (ane_has_abi2(drm)) {
		args->section_size = sizeof(struct drm_ane_section);
		args->bind_size = sizeof(struct drm_ane_generic_bind);
		args->exec_io_size = sizeof(struct drm_ane_exec_io);
	}
	return 0;
}

int ane_ioctl_bo_init(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct drm_ane_bo_init *args = data;

	if (args->pad)
		return -EINVAL;
	if (ane_is_wedged(drm))
		return -ENODEV;
	return ane_buffer_create(file, args->size, &args->handle, &args->offset);
}

int ane_ioctl_bo_free(struct drm_device *drm, void *data, struct drm_file *file)
{
	const struct drm_ane_bo_free *args = data;

	/* A library for the M2 leaves stack bytes there. */
	if (args->pad && !ane_has_abi2(drm))
		return -EINVAL;
	if (ane_is_wedged(drm))
		return -ENODEV;
	return drm_gem_handle_delete(file, args->handle);
}

/* Puts the bootstrap descriptor in the place of the first, as it is the one that runs. */
static int ane_legacy_fill(struct ane_program *program, const struct drm_ane_submit *args,
			   struct drm_file *file)
{
	struct ane_binding weights = {
		.mapping = ane_mapping_lookup(file, args->handles[0]),
		.offset = ALIGN(args->tsk_size, DRM_ANE_CMD_GRAN),
		.slot = 1,
	};
	struct ane_mapping *bootstrap;
	int ret;

	if (!weights.mapping)
		return -EINVAL;
	ret = ane_program_add_constant(program, weights);
	if (ret || args->tsk_size >= ane_mapping_gem(weights.mapping)->size)
		return -EINVAL;
	ret = ane_buffer_read(weights.mapping->buffer, program->code.stream.words, args->tsk_size);
	if (ret)
		return ret;

	bootstrap = ane_mapping_lookup(file, args->btsp_handle);
	if (!bootstrap)
		return -EINVAL;
	ret = ane_buffer_read(bootstrap->buffer, program->code.stream.words, args->td_size);
	ane_mapping_put(bootstrap);
	if (ret)
		return ret;

	program->code.stream.first_task_size = args->td_size;
	program->code.stream.task_count = args->td_count;
	ret = ane_program_seal(program, false);
	return ret == -ENOEXEC ? -EINVAL : ret;
}

/* Returns a reference to the queued job. */
static struct ane_job *ane_legacy_queue(struct ane_program *program, const u32 *handles,
					u32 slot_count, struct drm_file *file)
{
	struct ane_queue *queue = &program->client->queues[DRM_ANE_PRIORITY_NORMAL];
	struct ane_job *job = ane_job_create(queue, program, slot_count);
	int ret = 0;

	if (IS_ERR(job))
		return job;
	for (u32 slot = 2; !ret && slot < slot_count; slot++) {
		struct ane_binding binding = { .slot = slot };

		if (!handles[slot])
			continue;
		binding.mapping = ane_mapping_lookup(file, handles[slot]);
		ret = binding.mapping ? ane_job_bind(job, binding) : -EINVAL;
	}
	kref_get(&job->ref);
	if (!ret)
		ret = ane_submit_legacy(job, file);
	if (!ret)
		return job;
	ane_job_put(job);
	ane_job_discard(job);
	return ERR_PTR(ret == -EIO ? -ECANCELED : ret);
}

static int ane_legacy_wait(struct ane_job *job)
{
	/* These clients do not retry on EINTR. */
	if (wait_for_completion_state(&job->ended, TASK_KILLABLE | TASK_FREEZABLE))
		return -EINTR;
	if (job->result.status == -EFAULT)
		return -EIO;
	if (job->result.status == -EIO && !job->result.start_ns)
		return -ECANCELED;
	return job->result.status;
}

/* Runs a job with a buffer for each slot from 2 on whose handle is not 0, and waits for it. */
int ane_legacy_run(struct ane_program *program, const u32 *handles, u32 slot_count,
		   struct drm_file *file)
{
	struct ane_job *job;
	int idx, ret;

	if (!drm_dev_enter(file->minor->dev, &idx))
		return -ENODEV;
	job = ane_legacy_queue(program, handles, slot_count, file);
	drm_dev_exit(idx);
	if (IS_ERR(job))
		return PTR_ERR(job);
	ret = ane_legacy_wait(job);
	ane_job_put(job);
	return ret;
}

/* These clients rewrite descriptors between calls, so each call makes a program anew. */
int ane_ioctl_submit(struct drm_device *drm, void *data, struct drm_file *file)
{
	const struct drm_ane_submit *args = data;
	struct ane_program *program;
	int ret;

	if (ane_has_abi2(drm))
		return -EINVAL;
	if (args->pad || args->handles[1] || !args->td_count || args->td_count > ANE_MAX_TASKS ||
	    !args->tsk_size || args->tsk_size > ANE_MAX_STREAM_SIZE ||
	    !args->td_size || args->td_size > SZ_256K || !IS_ALIGNED(args->td_size, sizeof(u32)))
		return -EINVAL;
	if (ane_is_wedged(drm))
		return -ECANCELED;

	program = ane_program_alloc(file->driver_priv, max_t(u32, args->tsk_size, args->td_size),
				    1);
	if (IS_ERR(program))
		return PTR_ERR(program);
	ret = ane_legacy_fill(program, args, file) ?:
	      ane_legacy_run(program, args->handles, DRM_ANE_TILE_COUNT, file);
	ane_program_put(program);
	return ret;
}
