/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#ifndef ANE_ENGINE_H
#define ANE_ENGINE_H

#include <linux/completion.h>
#include <linux/notifier.h>
#include <linux/ratelimit_types.h>
#include <linux/workqueue.h>

#include <drm/ane_drm.h>

struct ane_device;
struct ane_dump;
struct ane_job;
struct ane_space;
struct ane_stream;

/* One run of a stream, which is at the address of slot 0. */
struct ane_run {
	struct ane_space *space;
	const struct ane_stream *stream;
	u64 slots[DRM_ANE_MAX_SLOTS];
	unsigned int timeout_ms;
	/* The job that it is for, or NULL in a self-test. */
	struct ane_job *job;
	u64 engine_ticks;
};

/**
 * struct ane_engine_ops - Drives one kind of engine.
 *
 * All but @init are called by the engine's worker, with the power on and an
 * address space attached. Fences wait for them, so they must not reclaim memory.
 */
struct ane_engine_ops {
	/** @init: Finds the resources during probe. The power is off. */
	int (*init)(struct ane_device *ane);
	/** @start: Readies the engine after a power-up, which may follow a failure. */
	int (*start)(struct ane_device *ane, bool after_failure);
	/** @run: Returns when the run has ended. After an error it may still be going. */
	int (*run)(struct ane_device *ane, struct ane_run *run);
	/** @snapshot: Records the registers that are safe to read after a failure. */
	void (*snapshot)(struct ane_device *ane, struct ane_dump *dump);
};

extern const struct ane_engine_ops ane_tm_ops;

struct ane_engine {
	/* Ordered, so that its work items have the hardware to themselves. */
	struct workqueue_struct *wq;
	struct work_struct job_work, test_work, reset_work;
	struct completion tested;
	struct notifier_block sleep_notifier;

	/* These belong to the worker, and to PM while that holds no reference. */
	struct ane_selftest *selftest, *twin;
	bool started;
	bool after_failure;
	/* It may still be running, or a DART holds a fault: a DART must not be set up. */
	bool stuck;
	bool pins_module;
	struct ratelimit_state log_limit;

	/* Why the engine takes no jobs, or NULL. */
	const char *wedged;
	unsigned int recoveries;

	spinlock_t lock; /* guards the rest */
	struct list_head jobs;
	bool paused;
	u64 running_since, busy_ns, job_count;
};

int ane_engine_init(struct ane_device *ane);
void ane_engine_test(struct ane_device *ane);
void ane_engine_queue(struct ane_job *job);
void ane_engine_reset(struct ane_device *ane);
void ane_engine_stop(struct ane_device *ane);
int ane_engine_suspend(struct ane_device *ane);
void ane_engine_resume(struct ane_device *ane);
void ane_engine_totals(struct ane_device *ane, u64 *busy_ns, u64 *job_count);

#endif
