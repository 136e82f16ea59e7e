// SPDX-License-Identifier: GPL-2.0-only OR MIT

#include <linux/moduleparam.h>

#include "ane_clock.h"
#include "ane_params.h"

struct ane_params ane_params = {
	.job_timeout_ms = 2000,
	.autosuspend_ms = 1500,
	.boost_idle_ms = 100,
	.dvfs_level = ANE_CLOCK_MAX_LEVEL,
	.spin_us = 100,
	.isolate = true,
	.readonly_programs = true,
	.tolerate_overflow = true,
	.recover = true,
};

#define ANE_RANGED_PARAM(name, low, high, mode)						\
static int ane_set_##name(const char *text, const struct kernel_param *kp)		\
{											\
	return param_set_uint_minmax(text, kp, low, high);				\
}											\
module_param_call(name, ane_set_##name, param_get_uint, &ane_params.name, mode)

ANE_RANGED_PARAM(job_timeout_ms, 1, 600000, 0644);
MODULE_PARM_DESC(job_timeout_ms, "Time limit of a job, 1 to 600000 ms (default 2000)");

ANE_RANGED_PARAM(allow_unsized, 0, ANE_UNSIZED_ALWAYS, 0644);
MODULE_PARM_DESC(allow_unsized,
		 "Who may run programs that cannot be sized: 0 CAP_SYS_RAWIO (default), 1 everyone if clients are isolated, 2 everyone");

ANE_RANGED_PARAM(autosuspend_ms, 0, 600000, 0444);
MODULE_PARM_DESC(autosuspend_ms, "Idle time before the power goes off (default 1500)");

ANE_RANGED_PARAM(boost_idle_ms, 0, 10000, 0644);
MODULE_PARM_DESC(boost_idle_ms,
		 "Hold the CPUs at full speed until this long after a job; 0 never does (default 100)");

ANE_RANGED_PARAM(dvfs_level, 0, ANE_CLOCK_MAX_LEVEL, 0644);
MODULE_PARM_DESC(dvfs_level,
		 "Clock level, where the device tree has the windows; 0 leaves the clock alone (default 5)");

ANE_RANGED_PARAM(spin_us, 0, 10000, 0644);
MODULE_PARM_DESC(spin_us, "Poll a job for this long before sleeping between polls (default 100)");

module_param_named(isolate, ane_params.isolate, bool, 0444);
MODULE_PARM_DESC(isolate, "Give each client an address space of its own (default 1)");

module_param_named(readonly_programs, ane_params.readonly_programs, bool, 0444);
MODULE_PARM_DESC(readonly_programs, "Map task descriptors read-only (default 1)");

module_param_named(tolerate_overflow, ane_params.tolerate_overflow, bool, 0644);
MODULE_PARM_DESC(tolerate_overflow,
		 "Do not wait for the finish event of a FIFO that may have overflowed (default 1)");

module_param_named(recover, ane_params.recover, bool, 0644);
MODULE_PARM_DESC(recover, "Restart the engine after a failed job; 0 leaves it off (default 1)");
