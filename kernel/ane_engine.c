// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * The engine's worker. It powers the engine, switches address spaces, runs one
 * job at a time and recovers from failures, so none of these needs a lock against
 * another. All of it is on the path that signals fences.
 */

#include <linux/module.h>
#include <linux/pm_runtime.h>
#include <linux/suspend.h>

#include <drm/drm_drv.h>
#include <drm/drm_managed.h>

#include "ane_client.h"
#include "ane_device.h"
#include "ane_job.h"
#include "ane_params.h"
#include "ane_selftest.h"
#include "ane_trace.h"

#define ANE_RECOVERY_ROUNDS 3

/* Any user can hang the engine, so this is far stricter than the default. */
#define ANE_LOG_INTERVAL	(60 * HZ)
#define ANE_LOG_BURST		5

static int ane_engine_start(struct ane_device *ane)
{
	struct ane_engine *engine = &ane->engine;
	int ret;

	if (engine->started)
		return 0;
	/* Touching the engine with a domain off resets the machine. */
	if (!ane_power_is_on(ane))
		return -EIO;
	ane_darts_clear_fault(ane);
	engine->spent = ane->soc->ops->stop;
	ret = ane->soc->ops->start(ane, engine->after_failure);
	if (ret)
		return ret;
	ane_clock_raise(ane);
	engine->started = true;
	engine->after_failure = false;
	return 0;
}

/* The power is about to go. */
void ane_engine_stop(struct ane_device *ane)
{
	WRITE_ONCE(ane->engine.started, false);
	if (ane->soc->ops->stop)
		ane->soc->ops->stop(ane);
	ane_clock_release(ane);
}

static void ane_engine_begin(struct ane_engine *engine, struct ane_job *job)
{
	spin_lock(&engine->lock);
	job->result.start_ns = ktime_get_ns();
	engine->running_since = job->result.start_ns;
	spin_unlock(&engine->lock);
	trace_ane_job_start(job);
}

static void ane_engine_account(struct ane_engine *engine, struct ane_job *job, bool ran)
{
	spin_lock(&engine->lock);
	job->result.end_ns = ktime_get_ns();
	atomic64_add(job->result.end_ns - engine->running_since, &job->client->engine_ns);
	engine->busy_ns += job->result.end_ns - engine->running_since;
	engine->running_since = 0;
	engine->job_count += ran;
	spin_unlock(&engine->lock);
}

void ane_engine_totals(struct ane_device *ane, u64 *busy_ns, u64 *job_count)
{
	struct ane_engine *engine = &ane->engine;

	spin_lock(&engine->lock);
	*busy_ns = engine->busy_ns;
	if (engine->running_since)
		*busy_ns += ktime_get_ns() - engine->running_since;
	*job_count = engine->job_count;
	spin_unlock(&engine->lock);
}

/* Returns whether the engine can be powered again. */
static bool ane_engine_power_off(struct ane_device *ane)
{
	const bool cookie = dma_fence_begin_signalling();
	struct ane_darts *darts = &ane->darts;
	enum ane_cut cut;

	down_write(&darts->gate);
	WRITE_ONCE(ane->engine.wants_restart, false);
	cut = ane_power_cut(ane);
	if (cut == ANE_CUT_ALL)
		ane_darts_forget_fault(ane);
	/* Resuming a DART rewrites its stream registers, which is fatal during a fault. */
	ane_spaces_hold(ane, darts->faulted && pm_runtime_status_suspended(ane->dev));
	up_write(&darts->gate);

	if (cut != ANE_CUT_NOTHING && ane->engine.spent) {
		ane->soc->ops->powered_off(ane);
		ane->engine.spent = false;
		if (ane->engine.pinned_job)
			ane_job_unpin_memory(ane->engine.pinned_job);
		ane->engine.pinned_job = NULL;
	}
	ane->engine.started = false;
	ane->engine.after_failure = true;
	dma_fence_end_signalling(cookie);
	return cut != ANE_CUT_NOTHING && !darts->faulted;
}

/* The autosuspend timer can stop the engine at any time until we hold the reference. */
static int ane_engine_power_on(struct ane_device *ane)
{
	struct ane_engine *engine = &ane->engine;
	int ret;

	do {
		if (engine->spent && !READ_ONCE(engine->started) && !ane_engine_power_off(ane))
			return -EIO;
		ret = ane_power_get(ane);
	} while (!ret && engine->spent && !engine->started);
	return ret;
}

static int ane_engine_enter(struct ane_device *ane, struct ane_space *space)
{
	bool cookie = dma_fence_begin_signalling();
	int ret = ane_engine_power_on(ane);

	ane_darts_mask(ane, true);
	dma_fence_end_signalling(cookie);
	/* A switch rewrites the DARTs' stream registers, which is fatal during a fault. */
	if (ret || (space != ane->darts.attached && ane_darts_faulted(ane)))
		return -EIO;

	/*
	 * Not annotated: lockdep has seen the IOMMU group's mutex held around an
	 * allocation, that of the default domain at boot. Attaching makes none.
	 */
	if (ane_space_attach(space))
		return -EIO;

	cookie = dma_fence_begin_signalling();
	ret = ane_engine_start(ane);
	dma_fence_end_signalling(cookie);
	return ret;
}

/* After an error the engine may still be running, until it is recovered. */
static int ane_engine_run(struct ane_device *ane, struct ane_run *run)
{
	int ret = ane_engine_enter(ane, run->space);
	bool cookie;

	if (ret)
		return ret;
	cookie = dma_fence_begin_signalling();
	if (run->job)
		ane_engine_begin(&ane->engine, run->job);
	ret = ane->soc->ops->run(ane, run);
	if (run->job)
		ane_engine_account(&ane->engine, run->job, ret != -EAGAIN);
	dma_fence_end_signalling(cookie);
	return ret;
}

static int ane_engine_selftest(struct ane_device *ane, struct ane_selftest *test)
{
	int ret = ane_engine_run(ane, ane_selftest_prepare(test));

	if (!ret && !ane_selftest_passed(test))
		return -EBADMSG;
	return ret;
}

/* Returns NULL once the engine has passed its self-test, or else why it is left off. */
static const char *ane_engine_revive(struct ane_device *ane, int rounds)
{
	ane->engine.stuck = false;
	for (int round = 0; ane_engine_power_off(ane); round++) {
		if (round == rounds)
			return rounds ? "the self-test fails even after a power cycle" :
					"a job failed, and the recover parameter is off";
		/* An idle bit proves nothing: a T600x that is still stuck computes garbage. */
		if (!ane_engine_selftest(ane, ane->engine.selftest))
			return NULL;
	}
	ane->engine.stuck = true;
	return "its power does not go off, which may take a reboot to cure";
}

static void ane_engine_recover(struct ane_device *ane, bool requested)
{
	struct ane_engine *engine = &ane->engine;
	const bool retry = requested || READ_ONCE(ane_params.recover);
	const bool was_stuck = engine->stuck;

	WRITE_ONCE(engine->wedged, ane_engine_revive(ane, retry ? ANE_RECOVERY_ROUNDS : 0));
	WRITE_ONCE(engine->recoveries, engine->recoveries + 1);
	/* Unloading would set the DARTs up anew. */
	if (engine->stuck && !was_stuck)
		engine->pins_module = try_module_get(THIS_MODULE);
	if (!engine->stuck && engine->pins_module) {
		engine->pins_module = false;
		module_put(THIS_MODULE);
	}
	if (engine->wedged)
		dev_err(ane->dev, "engine wedged: %s; write 1 to its reset file in sysfs to try again\n",
			engine->wedged);
}

/* An experiment's state must not vanish between two of its commands. */
static bool ane_engine_stays_on(struct ane_device *ane)
{
	if (!ane->engine.spent || !READ_ONCE(ane->engine.started))
		return false;
	return READ_ONCE(ane_params.fw_raw) ||
	       (ane->soc->stays_on && !READ_ONCE(ane_params.fw_idle_off));
}

static void ane_engine_idle(struct ane_device *ane)
{
	/* A wedged engine may go on faulting, and would storm. */
	if (!ane->engine.wedged)
		ane_darts_mask(ane, false);
	if (!ane_engine_stays_on(ane))
		ane_power_put(ane);
}

static void ane_engine_note_failure(struct ane_device *ane, struct ane_job *job, int status)
{
	const bool cookie = dma_fence_begin_signalling();

	if (status == -EFAULT)
		ane_job_note_fault(job, ane_darts_fault_address(ane));
	if (job->result.start_ns)
		ane_dump_capture(job);
	if (__ratelimit(&ane->engine.log_limit))
		dev_warn(ane->dev, "job %llu of process %d %s\n", job->id, job->client->pid,
			 status == -EFAULT ? "caused a DART fault" :
			 status == -ETIMEDOUT ? "timed out" : "failed");
	dma_fence_end_signalling(cookie);
}

static int ane_engine_run_job(struct ane_device *ane, struct ane_job *job)
{
	struct ane_run run = {
		.space = job->client->space,
		.code = &job->program->code,
		.slots[0] = ane_code_address(&job->program->code),
		.timeout_ms = READ_ONCE(ane_params.job_timeout_ms),
		.job = job,
	};
	int ret;

	if (ane_job_producer_failed(job))
		return -ECANCELED;
	if (ane->engine.wedged)
		return -EIO;
	for (u32 i = 0; i < job->binding_count; i++) {
		run.slots[job->bindings[i].slot] = ane_binding_address(&job->bindings[i]);
		run.sizes[job->bindings[i].slot] = ane_binding_size(&job->bindings[i]);
	}

	ret = ane_engine_run(ane, &run);
	if (ret == -EAGAIN) {
		ane_engine_recover(ane, false);
		if (ane->engine.wedged)
			return -EIO;
		ret = ane_engine_run(ane, &run);
	}
	job->result.engine_ticks = run.engine_ticks;
	if (!ret)
		return 0;
	ane_engine_note_failure(ane, job, ret);
	if (run.engine_is_fine)
		ane_darts_clear_fault(ane);
	else
		ane_engine_recover(ane, false);
	if (ane->engine.stuck && ane->engine.spent) {
		ane_job_pin_memory(job);
		ane->engine.pinned_job = job;
	}
	return ret == -EAGAIN ? -EIO : ret;
}

static struct ane_job *ane_engine_next_job(struct ane_engine *engine)
{
	struct ane_job *job = NULL;

	spin_lock(&engine->lock);
	if (!engine->paused && !list_empty(&engine->jobs)) {
		job = list_first_entry(&engine->jobs, struct ane_job, link);
		list_del(&job->link);
	}
	spin_unlock(&engine->lock);
	return job;
}

static void ane_engine_job_work(struct work_struct *work)
{
	struct ane_device *ane = container_of(work, struct ane_device, engine.job_work);
	struct ane_engine *engine = &ane->engine;
	struct ane_job *job;

	for (;;) {
		if (READ_ONCE(engine->wants_restart) && !engine->wedged &&
		    !READ_ONCE(engine->paused))
			ane_engine_recover(ane, false);
		job = ane_engine_next_job(engine);
		if (!job)
			break;
		ane_job_end(job, drm_dev_is_unplugged(&ane->drm) ? -ENODEV :
								   ane_engine_run_job(ane, job));
		if (atomic_read(&engine->waiting_work)) {
			queue_work(engine->wq, work);
			return;
		}
		cond_resched();
	}
	ane_engine_idle(ane);
}

void ane_engine_queue(struct ane_job *job)
{
	struct ane_engine *engine = &job->client->ane->engine;

	scoped_guard(spinlock, &engine->lock)
		list_add_tail(&job->link, &engine->jobs);
	queue_work(engine->wq, &engine->job_work);
}

/*
 * No other driver switches domains on this engine, so check that it works. The
 * twin has other data at the same addresses: a switch that does not take gives a
 * wrong result, and no fault.
 */
static bool ane_engine_can_switch(struct ane_device *ane)
{
	struct ane_engine *engine = &ane->engine;
	int ret = ane_engine_selftest(ane, engine->twin);

	if (!ret || ret == -EBADMSG) {
		if (!ane_engine_selftest(ane, engine->selftest))
			return !ret;
	}
	ane_engine_recover(ane, false);
	return false;
}

static void ane_engine_test_work(struct work_struct *work)
{
	struct ane_device *ane = container_of(work, struct ane_device, engine.test_work);
	struct ane_engine *engine = &ane->engine;
	int ret = ane_engine_selftest(ane, engine->selftest);

	if (ret) {
		dev_warn(ane->dev, "the self-test failed (%pe); resetting the engine\n",
			 ERR_PTR(ret));
		ane_engine_recover(ane, false);
	}
	if (engine->twin && !engine->wedged) {
		ane->isolated = ane_engine_can_switch(ane);
		if (!ane->isolated)
			dev_warn(ane->dev, "switching address spaces does not work; clients share one\n");
	}
	ane_engine_idle(ane);
	complete_all(&engine->tested);
}

static bool ane_engine_prepare(struct ane_device *ane)
{
	const char *problem;

	guard(mutex)(&ane->engine.prepare_lock);
	problem = ane->soc->ops->prepare ? ane->soc->ops->prepare(ane) : NULL;
	if (!problem)
		return true;
	WRITE_ONCE(ane->engine.wedged, problem);
	dev_err(ane->dev, "%s\n", problem);
	return false;
}

/* Queues the start-up test. It cannot be part of probe, which keeps the DARTs on. */
void ane_engine_test(struct ane_device *ane)
{
	if (ane_engine_prepare(ane))
		queue_work(ane->engine.wq, &ane->engine.test_work);
	else
		complete_all(&ane->engine.tested);
}

struct ane_engine_call {
	struct work_struct work;
	struct ane_device *ane;
	int (*function)(struct ane_device *ane, void *data);
	void *data;
	int result;
};

static void ane_engine_call_work(struct work_struct *work)
{
	struct ane_engine_call *call = container_of(work, struct ane_engine_call, work);

	call->result = call->function(call->ane, call->data);
	atomic_dec(&call->ane->engine.waiting_work);
	ane_engine_idle(call->ane);
}

/* Has the worker call a function between two jobs. For user tasks, which freeze before sleep. */
int ane_engine_call(struct ane_device *ane, int (*function)(struct ane_device *, void *),
		    void *data)
{
	struct ane_engine_call call = { .ane = ane, .function = function, .data = data };
	int idx;

	if (!drm_dev_enter(&ane->drm, &idx))
		return -ENODEV;
	wait_for_completion(&ane->engine.tested);
	INIT_WORK_ONSTACK(&call.work, ane_engine_call_work);
	atomic_inc(&ane->engine.waiting_work);
	queue_work(ane->engine.wq, &call.work);
	flush_work(&call.work);
	destroy_work_on_stack(&call.work);
	drm_dev_exit(idx);
	return call.result;
}

/* Readies the engine for such a function. */
int ane_engine_wake(struct ane_device *ane)
{
	return ane->engine.wedged ? -EIO : ane_engine_enter(ane, ane->kernel_space);
}

static int ane_engine_reset_now(struct ane_device *ane, void *unused)
{
	ane_engine_recover(ane, true);
	return ane->engine.wedged ? -EIO : 0;
}

int ane_engine_reset(struct ane_device *ane)
{
	int idx, ret;

	if (!drm_dev_enter(&ane->drm, &idx))
		return -ENODEV;
	ret = ane_engine_prepare(ane) ? ane_engine_call(ane, ane_engine_reset_now, NULL) : -EIO;
	drm_dev_exit(idx);
	return ret;
}

/* Does not wait, and is harmless after an unbind. */
void ane_engine_request_restart(struct ane_device *ane)
{
	struct ane_engine *engine = &ane->engine;

	guard(spinlock)(&engine->lock);
	WRITE_ONCE(engine->wants_restart, true);
	if (!engine->paused)
		queue_work(engine->wq, &engine->job_work);
}

void ane_engine_remove_code(struct ane_device *ane, struct ane_code *code)
{
	if (ane->soc->ops->remove_code)
		ane->soc->ops->remove_code(ane, code);
	else
		code->release(code);
}

/* The running job ends, and the others keep their places. */
static void ane_engine_pause(struct ane_engine *engine, bool paused)
{
	scoped_guard(spinlock, &engine->lock)
		WRITE_ONCE(engine->paused, paused);
	if (paused)
		flush_workqueue(engine->wq);
	else
		queue_work(engine->wq, &engine->job_work);
}

/*
 * By the time of a device's sleep callbacks the PM core holds a runtime PM
 * reference, so a job that failed then could not have its power cut.
 */
static int ane_engine_notify_sleep(struct notifier_block *nb, unsigned long action, void *unused)
{
	struct ane_engine *engine = container_of(nb, struct ane_engine, sleep_notifier);

	ane_engine_pause(engine, action == PM_SUSPEND_PREPARE || action == PM_RESTORE_PREPARE ||
			 action == PM_HIBERNATION_PREPARE);
	return NOTIFY_DONE;
}

int ane_engine_suspend(struct ane_device *ane)
{
	/* Again, in case the device was bound after the notification. */
	ane_engine_pause(&ane->engine, true);
	if (ane->engine.stuck)
		return -EBUSY;
	guard(rwsem_write)(&ane->darts.gate);
	ane_spaces_hold(ane, true);
	return 0;
}

void ane_engine_resume(struct ane_device *ane)
{
	guard(rwsem_write)(&ane->darts.gate);
	ane_spaces_hold(ane, false);
}

static void ane_engine_fini(void *data)
{
	struct ane_device *ane = data;
	struct ane_engine *engine = &ane->engine;

	unregister_pm_notifier(&engine->sleep_notifier);
	ane_engine_pause(engine, true);
	destroy_workqueue(engine->wq);
	complete_all(&engine->tested);
	if (engine->spent && !engine->stuck)
		ane_engine_power_off(ane);
	ane_power_put(ane);
	/* From here on the power can go without a callback. */
	pm_runtime_get_noresume(ane->dev);
	pm_runtime_barrier(ane->dev);
	ane_engine_stop(ane);
	pm_runtime_put_noidle(ane->dev);
	if (ane->soc->ops->fini)
		ane->soc->ops->fini(ane);
}

static int ane_engine_create_twin(struct ane_device *ane)
{
	struct ane_space *space = ane_space_create(ane);

	if (IS_ERR(space))
		return PTR_ERR(space);
	ane->engine.twin = ane_selftest_create(space);
	ane_space_put(space);
	return PTR_ERR_OR_ZERO(ane->engine.twin);
}

int ane_engine_init(struct ane_device *ane)
{
	struct ane_engine *engine = &ane->engine;
	int ret = drmm_mutex_init(&ane->drm, &engine->prepare_lock);

	if (ret)
		return ret;
	spin_lock_init(&engine->lock);
	INIT_LIST_HEAD(&engine->jobs);
	INIT_WORK(&engine->job_work, ane_engine_job_work);
	INIT_WORK(&engine->test_work, ane_engine_test_work);
	init_completion(&engine->tested);
	ratelimit_state_init(&engine->log_limit, ANE_LOG_INTERVAL, ANE_LOG_BURST);
	ratelimit_set_flags(&engine->log_limit, RATELIMIT_MSG_ON_RELEASE);

	engine->selftest = ane_selftest_create(ane->kernel_space);
	if (IS_ERR(engine->selftest))
		return PTR_ERR(engine->selftest);
	ret = ane_params.isolate && !ane->soc->shared_space ? ane_engine_create_twin(ane) : 0;
	if (ret)
		return ret;

	engine->wq = alloc_ordered_workqueue("ane-engine", WQ_MEM_RECLAIM | WQ_HIGHPRI);
	if (!engine->wq)
		return -ENOMEM;
	engine->sleep_notifier.notifier_call = ane_engine_notify_sleep;
	register_pm_notifier(&engine->sleep_notifier);
	return devm_add_action_or_reset(ane->dev, ane_engine_fini, ane);
}
