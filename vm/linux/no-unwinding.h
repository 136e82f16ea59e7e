/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * With lockdep, arm64 unwinds the stack whenever interrupts are masked or
 * unmasked, for the "parent" field of two tracepoints that are off.
 */
#include <linux/ftrace.h>

#undef CALLER_ADDR1
#define CALLER_ADDR1 CALLER_ADDR0
