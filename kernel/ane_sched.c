// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * drm_sched picks the entity whose first job was pushed earliest, so a client
 * with a deep queue would make every newcomer wait for all of it. Here an entity
 * holds one job, and the next is pushed when that one leaves: clients of one
 * priority take turns.
 *
 * The time limit and recovery are the engine worker's, which alone knows when
 * it is safe to touch the hardware. The scheduler's own timeout is off.
 */

#include <linux/wait_bit.h>

#include "ane_client.h"
#include "ane_compat.h"
#include "ane_device.h"
#include "ane_job.h"
#include "ane_sched.h"

/* One job runs, and one is ready to follow it with no trip through the scheduler. */
#define ANE_SCHED_CREDITS 2

static struct ane_job *to_ane_job(struct drm_sched_job *base)
{
	return container_of(base, struct ane_job, base);
}

static void ane_queue_advance(struct ane_queue *queue)
{
	struct ane_job *job = list_first_entry_or_null(&queue->backlog, struct ane_job, link);

	lockdep_assert_held(&queue->lock);
	queue->head = job;
	if (!job)
		return;
	list_del(&job->link);
	drm_sched_job_arm(&job->base);
	drm_sched_entity_push_job(&job->base);
}

/* Cannot fail. The queue must be open. */
void ane_queue_push(struct ane_job *job)
{
	struct ane_queue *queue = job->queue;

	kref_get(&job->ref);
	atomic_inc(&job->client->ane->scheduled_jobs);

	spin_lock(&queue->lock);
	list_add_tail(&job->link, &queue->backlog);
	if (!queue->head)
		ane_queue_advance(queue);
	spin_unlock(&queue->lock);
}

/* The scheduler is shown one dependency at a time, so a killed job waits for none. */
static struct dma_fence *ane_sched_prepare_job(struct drm_sched_job *base,
					       struct drm_sched_entity *entity)
{
	struct ane_job *job = to_ane_job(base);

	while (job->next_dependency < job->dependency_count) {
		struct dma_fence *fence = job->dependencies[job->next_dependency++].fence;

		if (fence->context != job->queue->context && !dma_fence_is_signaled(fence))
			return dma_fence_get(fence);
	}
	return NULL;
}

static struct dma_fence *ane_sched_run_job(struct drm_sched_job *base)
{
	struct ane_job *job = to_ane_job(base);
	struct ane_queue *queue = job->queue;

	job->dispatched = true;
	ane_engine_queue(job);

	spin_lock(&queue->lock);
	if (!queue->closed)
		ane_queue_advance(queue);
	spin_unlock(&queue->lock);
	return dma_fence_get(job->fence);
}

static enum drm_gpu_sched_stat ane_sched_timedout_job(struct drm_sched_job *base)
{
	WARN_ON_ONCE(1);
	return DRM_GPU_SCHED_STAT_RESET;
}

static void ane_sched_retire(struct ane_job *job)
{
	struct ane_device *ane = job->client->ane;

	if (!job->dispatched)
		ane_job_end(job, job->queue->closed);
	ane_job_put(job);

	/* The module's exit waits for this reader. */
	rcu_read_lock();
	if (atomic_dec_and_test(&ane->scheduled_jobs))
		wake_up_var(&ane->scheduled_jobs);
	rcu_read_unlock();
}

static void ane_sched_free_job(struct drm_sched_job *base)
{
	struct ane_job *job = to_ane_job(base), *next;
	struct ane_queue *queue = job->queue;
	LIST_HEAD(cancelled);

	/* A job is still the head only if its queue has closed. All before it have ended. */
	scoped_guard(spinlock, &queue->lock) {
		if (queue->head == job) {
			queue->head = NULL;
			list_splice_init(&queue->backlog, &cancelled);
		}
	}
	ane_sched_retire(job);
	list_for_each_entry_safe(job, next, &cancelled, link)
		ane_sched_retire(job);
}

static const struct drm_sched_backend_ops ane_sched_ops = {
	.prepare_job = ane_sched_prepare_job,
	.run_job = ane_sched_run_job,
	.timedout_job = ane_sched_timedout_job,
	.free_job = ane_sched_free_job,
};

int ane_queue_init(struct ane_queue *queue, struct ane_device *ane, enum drm_ane_priority priority)
{
	static const enum drm_sched_priority levels[ANE_PRIORITY_COUNT] = {
		[DRM_ANE_PRIORITY_LOW] = DRM_SCHED_PRIORITY_LOW,
		[DRM_ANE_PRIORITY_NORMAL] = DRM_SCHED_PRIORITY_NORMAL,
		[DRM_ANE_PRIORITY_HIGH] = DRM_SCHED_PRIORITY_HIGH,
	};
	struct drm_gpu_scheduler *sched = &ane->sched;

	spin_lock_init(&queue->lock);
	INIT_LIST_HEAD(&queue->backlog);
	queue->context = dma_fence_context_alloc(1);
	return drm_sched_entity_init(&queue->entity, levels[priority], &sched, 1, NULL);
}

/* Does not wait: the jobs that the engine does not have yet end with @status, soon. */
void ane_queue_close(struct ane_queue *queue, int status)
{
	scoped_guard(spinlock, &queue->lock)
		queue->closed = status;
	drm_sched_entity_fini(&queue->entity);
}

/* No client can open or submit by now. */
static void ane_sched_fini(void *data)
{
	struct ane_device *ane = data;

	ane_clients_close_all(ane);
	wait_var_event(&ane->scheduled_jobs, !atomic_read(&ane->scheduled_jobs));
	drm_sched_fini(&ane->sched);
}

int ane_sched_init(struct ane_device *ane)
{
	int ret = ane_drm_sched_init(&ane->sched, &ane_sched_ops, ANE_SCHED_CREDITS, ane->dev);

	return ret ?: devm_add_action_or_reset(ane->dev, ane_sched_fini, ane);
}
