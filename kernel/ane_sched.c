// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * drm_sched picks the entity whose first job was pushed earliest, so a client
 * with a deep queue would make every newcomer wait for all of it. Here an entity
 * holds one job, and the next is pushed when that one leaves: clients of one
 * priority take turns.
 *
 * With no rival there is nothing to decide, and a trip through drm_sched costs more
 * than all else that a job needs. So while no entity holds a job, one queue may be
 * "solo": the worker takes its jobs straight from the backlog. A job of another
 * queue, or one that has to wait for a fence, ends that.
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

static void ane_queue_enter_entity(struct ane_engine *engine, struct ane_queue *queue)
{
	struct ane_job *job = list_first_entry(&queue->backlog, struct ane_job, link);

	list_del(&job->link);
	queue->head = job;
	engine->rivals++;
	drm_sched_job_arm(&job->base);
	drm_sched_entity_push_job(&job->base);
}

static void ane_sched_end_solo(struct ane_engine *engine)
{
	if (engine->solo)
		ane_queue_enter_entity(engine, engine->solo);
	engine->solo = NULL;
}

/* Sees to it that the first job of the backlog gets its turn. */
static void ane_queue_advance(struct ane_engine *engine, struct ane_queue *queue)
{
	lockdep_assert_held(&engine->lock);
	if (queue->head || engine->solo == queue || list_empty(&queue->backlog))
		return;
	if (engine->solo || engine->rivals) {
		ane_sched_end_solo(engine);
		ane_queue_enter_entity(engine, queue);
	} else {
		engine->solo = queue;
		queue_work(engine->wq, &engine->job_work);
	}
}

/* Takes over a reference to each job, and cannot fail. The queue must be open. */
void ane_queue_push(struct ane_device *ane, struct ane_queue *queue, struct list_head *jobs,
		    u32 count)
{
	atomic_add(count, &ane->scheduled_jobs);

	spin_lock(&ane->engine.lock);
	list_splice_tail_init(jobs, &queue->backlog);
	ane_queue_advance(&ane->engine, queue);
	spin_unlock(&ane->engine.lock);
}

/* Only reads the flags, since a fence's own callbacks must not run under our lock. */
static bool ane_job_must_wait(const struct ane_job *job)
{
	for (u32 i = 0; i < job->dependency_count; i++) {
		const struct dma_fence *fence = job->dependencies[i].fence;

		if (fence->context != job->queue->context &&
		    !test_bit_acquire(DMA_FENCE_FLAG_SIGNALED_BIT, &fence->flags))
			return true;
	}
	return false;
}

static struct ane_job *ane_sched_take_solo(struct ane_engine *engine)
{
	struct ane_queue *queue = engine->solo;
	struct ane_job *job = list_first_entry(&queue->backlog, struct ane_job, link);

	if (ane_job_must_wait(job)) {
		ane_sched_end_solo(engine);
		return NULL;
	}
	list_del(&job->link);
	if (list_empty(&queue->backlog))
		engine->solo = NULL;
	job->dispatched = true;
	job->solo = true;
	queue->solo_jobs++;
	return job;
}

/* For the worker, which must hand the job to ane_sched_end_job(). */
struct ane_job *ane_sched_next_job(struct ane_engine *engine)
{
	struct ane_job *job = NULL;

	spin_lock(&engine->lock);
	if (!engine->paused && !list_empty(&engine->jobs)) {
		job = list_first_entry(&engine->jobs, struct ane_job, link);
		list_del(&job->link);
	} else if (!engine->paused && engine->solo) {
		job = ane_sched_take_solo(engine);
	}
	spin_unlock(&engine->lock);
	return job;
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
	struct ane_engine *engine = &job->client->ane->engine;
	struct ane_queue *queue = job->queue;

	spin_lock(&engine->lock);
	job->dispatched = true;
	list_add_tail(&job->link, &engine->jobs);
	queue_work(engine->wq, &engine->job_work);
	engine->rivals--;
	if (!queue->closed) {
		queue->head = NULL;
		ane_queue_advance(engine, queue);
	}
	spin_unlock(&engine->lock);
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

static void ane_sched_retire_all(struct list_head *jobs)
{
	struct ane_job *job, *next;

	list_for_each_entry_safe(job, next, jobs, link)
		ane_sched_retire(job);
}

static void ane_sched_free_job(struct drm_sched_job *base)
{
	struct ane_job *job = to_ane_job(base);
	struct ane_engine *engine = &job->client->ane->engine;
	struct ane_queue *queue = job->queue;
	LIST_HEAD(done);

	/*
	 * A job is still the head only if its queue has closed. All before it have ended,
	 * except for solo jobs, of which drm_sched knows nothing. Fences signal in order,
	 * so the rest is then left to ane_sched_end_job().
	 */
	spin_lock(&engine->lock);
	if (queue->head == job) {
		queue->head = NULL;
		engine->rivals -= !job->dispatched;
		list_add(&job->link, &queue->backlog);
		if (!queue->solo_jobs)
			list_splice_init(&queue->backlog, &done);
	} else {
		list_add(&job->link, &done);
	}
	spin_unlock(&engine->lock);
	ane_sched_retire_all(&done);
}

void ane_sched_end_job(struct ane_job *job, int status)
{
	struct ane_engine *engine = &job->client->ane->engine;
	struct ane_queue *queue = job->queue;
	const bool solo = job->solo;
	LIST_HEAD(done);

	ane_job_end(job, status);
	if (!solo)
		return;
	spin_lock(&engine->lock);
	if (!--queue->solo_jobs && queue->closed && !queue->head)
		list_splice_init(&queue->backlog, &done);
	spin_unlock(&engine->lock);
	list_add(&job->link, &done);
	ane_sched_retire_all(&done);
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

	INIT_LIST_HEAD(&queue->backlog);
	queue->context = dma_fence_context_alloc(1);
	return drm_sched_entity_init(&queue->entity, levels[priority], &sched, 1, NULL);
}

/* Does not wait: the jobs that the engine does not have yet end with @status, soon. */
void ane_queue_close(struct ane_device *ane, struct ane_queue *queue, int status)
{
	scoped_guard(spinlock, &ane->engine.lock) {
		if (ane->engine.solo == queue)
			ane_sched_end_solo(&ane->engine);
		queue->closed = status;
	}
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
