/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#ifndef ANE_POLL_H
#define ANE_POLL_H

#include <linux/delay.h>
#include <linux/minmax.h>

#include "ane_params.h"

/* A sleep between polls lasts this fraction of the wait so far, within limits. */
#define ANE_SLEEP_FRACTION	16
#define ANE_SLEEP_MIN_US	10
#define ANE_SLEEP_MAX_US	1000

/* The smallest job takes about 40 us, which is less than a sleep is worth. */
static inline void ane_poll_pause(s64 elapsed_us)
{
	const unsigned long sleep_us = clamp_t(s64, elapsed_us / ANE_SLEEP_FRACTION,
					       ANE_SLEEP_MIN_US, ANE_SLEEP_MAX_US);

	if (elapsed_us < READ_ONCE(ane_params.spin_us))
		udelay(1);
	else
		usleep_range(sleep_us, sleep_us + sleep_us / 4);
}

#endif
