// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * The benchmark's two baselines for T8103: a job run within its ioctl, and the same
 * job run by drm_sched. One trusted client at a time, no checks and no unloading,
 * so never load it on a real Mac.
 */

#include <linux/iommu.h>
#include <linux/module.h>
#include <linux/of.h>

#include <drm/drm_accel.h>
#include <drm/drm_drv.h>
#include <drm/drm_gem_shmem_helper.h>
#include <drm/drm_ioctl.h>
#include <drm/drm_syncobj.h>
#include <drm/gpu_scheduler.h>

#include "bare_engine.h"

struct bare_device {
	struct drm_device drm;
	struct bare_engine engine;
	struct mutex lock; /* guards the engine and next_address */
	u32 next_address;
	struct drm_gpu_scheduler sched;
	struct drm_sched_entity entity;
};

struct bare_buffer {
	struct drm_gem_shmem_object shmem;
	u32 address, mapped;
};

struct bare_job {
	struct drm_sched_job base;
	struct bare_launch launch;
	struct drm_gem_object *buffers[DRM_ANE_TILE_COUNT + 1];
	u32 buffer_count;
};

#define to_bare(device)		container_of(device, struct bare_device, drm)
#define to_buffer(object)	container_of(object, struct bare_buffer, shmem.base)
#define to_job(job)		container_of(job, struct bare_job, base)

static void bare_buffer_free(struct drm_gem_object *object)
{
	struct iommu_domain *domain = iommu_get_domain_for_dev(object->dev->dev);
	struct bare_buffer *buffer = to_buffer(object);

	for (size_t offset = 0; offset < buffer->mapped; offset += PAGE_SIZE)
		iommu_unmap(domain, buffer->address + offset, PAGE_SIZE);
	if (buffer->shmem.pages)
		drm_gem_shmem_unpin(&buffer->shmem);
	drm_gem_shmem_free(&buffer->shmem);
}

static const struct drm_gem_object_funcs bare_buffer_funcs = {
	.free = bare_buffer_free,
	.mmap = drm_gem_shmem_object_mmap,
	.vm_ops = &drm_gem_shmem_vm_ops,
};

static struct drm_gem_object *bare_buffer_alloc(struct drm_device *drm, size_t size)
{
	struct bare_buffer *buffer = kzalloc(sizeof(*buffer), GFP_KERNEL);

	if (!buffer)
		return ERR_PTR(-ENOMEM);
	buffer->shmem.base.funcs = &bare_buffer_funcs;
	buffer->shmem.map_wc = true;
	return &buffer->shmem.base;
}

static int bare_bo_init(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct iommu_domain *domain = iommu_get_domain_for_dev(drm->dev);
	struct drm_ane_bo_init *args = data;
	struct drm_gem_shmem_object *shmem = drm_gem_shmem_create(drm, args->size);
	struct bare_buffer *buffer;
	int ret;

	if (IS_ERR(shmem))
		return PTR_ERR(shmem);
	buffer = to_buffer(&shmem->base);
	scoped_guard(mutex, &to_bare(drm)->lock) {
		buffer->address = to_bare(drm)->next_address;
		to_bare(drm)->next_address += shmem->base.size + PAGE_SIZE;
	}
	ret = drm_gem_shmem_pin(shmem);
	while (!ret && buffer->mapped < shmem->base.size) {
		ret = iommu_map(domain, buffer->address + buffer->mapped,
				page_to_phys(shmem->pages[buffer->mapped >> PAGE_SHIFT]), PAGE_SIZE,
				IOMMU_READ | IOMMU_WRITE, GFP_KERNEL);
		if (!ret)
			buffer->mapped += PAGE_SIZE;
	}
	ret = ret ?: drm_gem_handle_create(file, &shmem->base, &args->handle);
	args->offset = drm_vma_node_offset_addr(&shmem->base.vma_node);
	drm_gem_object_put(&shmem->base);
	return ret;
}

static int bare_bo_free(struct drm_device *drm, void *data, struct drm_file *file)
{
	const struct drm_ane_bo_free *args = data;

	return drm_gem_handle_delete(file, args->handle);
}

static u32 bare_job_use(struct bare_job *job, struct drm_file *file, u32 handle)
{
	struct drm_gem_object *object = drm_gem_object_lookup(file, handle);

	if (!object)
		return 0;
	job->buffers[job->buffer_count++] = object;
	return to_buffer(object)->address;
}

static void bare_job_fill(struct bare_job *job, struct drm_file *file,
			  const struct drm_ane_submit *args)
{
	struct bare_launch *launch = &job->launch;

	for (int slot = 0; slot < DRM_ANE_TILE_COUNT; slot++)
		if (args->handles[slot])
			launch->bases[slot] = bare_job_use(job, file, args->handles[slot]);
	launch->bases[1] = launch->bases[0] + round_up(args->tsk_size, DRM_ANE_CMD_GRAN);
	launch->first_task = bare_job_use(job, file, args->btsp_handle);
	launch->first_task_size = args->td_size;
	launch->task_count = args->td_count;
}

static void bare_job_release(struct bare_job *job)
{
	for (u32 i = 0; i < job->buffer_count; i++)
		drm_gem_object_put(job->buffers[i]);
}

static int bare_submit(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct bare_job job = {};
	int ret;

	bare_job_fill(&job, file, data);
	scoped_guard(mutex, &to_bare(drm)->lock)
		ret = bare_engine_run(&to_bare(drm)->engine, &job.launch);
	bare_job_release(&job);
	return ret;
}

/* The scheduler's own worker polls, which saves a second worker and a fence. */
static struct dma_fence *bare_run_job(struct drm_sched_job *base)
{
	struct bare_device *bare = container_of(base->sched, struct bare_device, sched);

	return ERR_PTR(bare_engine_run(&bare->engine, &to_job(base)->launch));
}

static void bare_free_job(struct drm_sched_job *base)
{
	drm_sched_job_cleanup(base);
	bare_job_release(to_job(base));
	kfree(to_job(base));
}

static const struct drm_sched_backend_ops bare_sched_ops = {
	.run_job = bare_run_job,
	.free_job = bare_free_job,
};

static int bare_push(struct bare_device *bare, struct drm_file *file,
		     const struct drm_ane_submit __user *from, struct drm_syncobj *syncobj)
{
	struct drm_ane_submit args;
	struct bare_job *job;
	int ret;

	if (copy_from_user(&args, from, sizeof(args)))
		return -EFAULT;
	job = kzalloc(sizeof(*job), GFP_KERNEL);
	if (!job)
		return -ENOMEM;
	ret = drm_sched_job_init(&job->base, &bare->entity, 1, bare, 0);
	if (ret) {
		kfree(job);
		return ret;
	}
	bare_job_fill(job, file, &args);
	drm_sched_job_arm(&job->base);
	if (syncobj)
		drm_syncobj_replace_fence(syncobj, &job->base.s_fence->finished);
	drm_sched_entity_push_job(&job->base);
	return 0;
}

static int bare_queue(struct drm_device *drm, void *data, struct drm_file *file)
{
	const struct drm_bare_queue *args = data;
	const struct drm_ane_submit __user *jobs = u64_to_user_ptr(args->jobs);
	struct drm_syncobj *syncobj = drm_syncobj_find(file, args->syncobj);
	int ret = 0;

	if (!syncobj)
		return -ENOENT;
	for (u32 i = 0; i < args->count && !ret; i++)
		ret = bare_push(to_bare(drm), file, &jobs[i],
				i + 1 == args->count ? syncobj : NULL);
	drm_syncobj_put(syncobj);
	return ret;
}

static const struct drm_ioctl_desc bare_ioctls[] = {
	DRM_IOCTL_DEF_DRV(ANE_BO_INIT, bare_bo_init, 0),
	DRM_IOCTL_DEF_DRV(ANE_BO_FREE, bare_bo_free, 0),
	DRM_IOCTL_DEF_DRV(ANE_SUBMIT, bare_submit, 0),
	DRM_IOCTL_DEF_DRV(BARE_QUEUE, bare_queue, 0),
};

DEFINE_DRM_ACCEL_FOPS(bare_fops);

static const struct drm_driver bare_drm_driver = {
	.driver_features = DRIVER_COMPUTE_ACCEL | DRIVER_GEM | DRIVER_SYNCOBJ,
	.gem_create_object = bare_buffer_alloc,
	.ioctls = bare_ioctls,
	.num_ioctls = ARRAY_SIZE(bare_ioctls),
	.fops = &bare_fops,
	.name = "bare",
	.desc = "Baseline for the Neural Engine benchmark",
};

static int bare_probe(struct platform_device *pdev)
{
	struct bare_device *bare = devm_drm_dev_alloc(&pdev->dev, &bare_drm_driver,
						      struct bare_device, drm);
	const struct drm_sched_init_args args = {
		.ops = &bare_sched_ops,
		.num_rqs = DRM_SCHED_PRIORITY_COUNT,
		.credit_limit = 1,
		.timeout = MAX_SCHEDULE_TIMEOUT,
		.name = "bare",
		.dev = &pdev->dev,
	};
	struct drm_gpu_scheduler *sched;

	if (IS_ERR(bare))
		return PTR_ERR(bare);
	mutex_init(&bare->lock);
	bare->next_address = PAGE_SIZE;
	sched = &bare->sched;
	return bare_engine_init(&bare->engine, pdev) ?:
	       drm_sched_init(sched, &args) ?:
	       drm_sched_entity_init(&bare->entity, DRM_SCHED_PRIORITY_NORMAL, &sched, 1, NULL) ?:
	       drm_dev_register(&bare->drm, 0);
}

static const struct of_device_id bare_of_match[] = {
	{ .compatible = "apple,t8103-ane" },
	{}
};

/* Named as our driver is, since that is how programs find the device. */
static struct platform_driver bare_driver = {
	.probe = bare_probe,
	.driver = {
		.name = "ane",
		.of_match_table = bare_of_match,
		.suppress_bind_attrs = true,
	},
};
builtin_platform_driver(bare_driver);

MODULE_DESCRIPTION("Baseline for the Neural Engine benchmark");
MODULE_LICENSE("Dual MIT/GPL");
