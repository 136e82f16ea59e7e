// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Memory slows down with the CPU clusters, and they idle while the engine works.
 * So they are held at full speed from a submission until shortly after the last job.
 */

#include <linux/cpufreq.h>
#include <linux/pm_qos.h>

#include "ane_device.h"
#include "ane_params.h"

struct ane_boost_request {
	struct cpufreq_policy *policy;
	struct freq_qos_request qos;
};

/* Policies are looked up each time, as their driver can come and go. */
static void ane_boost_raise(struct ane_boost *boost)
{
	unsigned int cpu;

	for_each_possible_cpu(cpu) {
		struct ane_boost_request *request = &boost->requests[cpu];
		struct cpufreq_policy *policy = cpufreq_cpu_get(cpu);

		if (!policy)
			continue;
		if (policy->cpu == cpu &&
		    freq_qos_add_request(&policy->constraints, &request->qos, FREQ_QOS_MIN,
					 policy->cpuinfo.max_freq) >= 0)
			request->policy = policy;
		else
			cpufreq_cpu_put(policy);
	}
	boost->raised = true;
}

static void ane_boost_drop(struct ane_boost *boost)
{
	unsigned int cpu;

	for_each_possible_cpu(cpu) {
		struct ane_boost_request *request = &boost->requests[cpu];

		if (!request->policy)
			continue;
		freq_qos_remove_request(&request->qos);
		cpufreq_cpu_put(request->policy);
		request->policy = NULL;
	}
	boost->raised = false;
}

static void ane_boost_work(struct work_struct *work)
{
	struct ane_device *ane = container_of(work, struct ane_device, boost.work.work);
	const long idle = msecs_to_jiffies(READ_ONCE(ane_params.boost_idle_ms));
	struct ane_boost *boost = &ane->boost;
	long left = READ_ONCE(boost->last_use) + idle - jiffies;

	if (atomic_read(&ane->scheduled_jobs))
		left = idle;
	if (left <= 0) {
		ane_boost_drop(boost);
		return;
	}
	if (!boost->raised)
		ane_boost_raise(boost);
	queue_delayed_work(ane_cleanup_wq, &boost->work, left);
}

/* While the request stands the work is pending, so this costs next to nothing. */
void ane_boost_touch(struct ane_device *ane)
{
	WRITE_ONCE(ane->boost.last_use, jiffies);
	if (READ_ONCE(ane_params.boost_idle_ms))
		queue_delayed_work(ane_cleanup_wq, &ane->boost.work, 0);
}

static void ane_boost_fini(void *data)
{
	struct ane_boost *boost = data;

	cancel_delayed_work_sync(&boost->work);
	ane_boost_drop(boost);
}

int ane_boost_init(struct ane_device *ane)
{
	struct ane_boost *boost = &ane->boost;

	boost->requests = devm_kcalloc(ane->dev, nr_cpu_ids, sizeof(*boost->requests), GFP_KERNEL);
	if (!boost->requests)
		return -ENOMEM;
	INIT_DELAYED_WORK(&boost->work, ane_boost_work);
	return devm_add_action_or_reset(ane->dev, ane_boost_fini, boost);
}
