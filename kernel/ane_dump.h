/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#ifndef ANE_DUMP_H
#define ANE_DUMP_H

#include <drm/ane_coredump.h>

#include "ane_dart.h"

#define ANE_DUMP_MAX_REGISTERS 16

struct ane_device;
struct ane_job;

/* What recovery would destroy, kept until a worker that may allocate takes it. */
struct ane_dump {
	unsigned long taken;
	struct ane_dump_dart darts[ANE_DART_COUNT];
	struct ane_dump_register registers[ANE_DUMP_MAX_REGISTERS];
	unsigned int register_count;
};

void ane_dump_register(struct ane_device *ane, const struct ane_dump_register *reg);
void ane_dump_capture(struct ane_job *job);
void ane_dump_publish(struct ane_job *job);

#endif
