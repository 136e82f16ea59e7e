// SPDX-License-Identifier: GPL-2.0-only OR MIT

#include <linux/devcoredump.h>
#include <linux/io.h>
#include <linux/vmalloc.h>

#include "ane_client.h"
#include "ane_device.h"
#include "ane_job.h"

/* For an engine's snapshot. */
void ane_dump_register(struct ane_device *ane, const struct ane_dump_register *reg)
{
	struct ane_dump *dump = &ane->dump;

	if (WARN_ON_ONCE(dump->register_count == ANE_DUMP_MAX_REGISTERS))
		return;
	dump->registers[dump->register_count] = *reg;
	dump->registers[dump->register_count++].value = readl(ane->regs + reg->offset);
}

/* For the engine's worker, after the job has failed and before the power goes. */
void ane_dump_capture(struct ane_job *job)
{
	struct ane_device *ane = job->client->ane;
	struct ane_dump *dump = &ane->dump;

	if (test_and_set_bit_lock(0, &dump->taken))
		return;
	job->has_dump = true;
	dump->register_count = 0;
	ane->soc->ops->snapshot(ane);
	for (int i = 0; i < ANE_DART_COUNT; i++) {
		dump->darts[i].error = ane->darts.errors[i];
		dump->darts[i].address = ane->darts.addresses[i];
	}
}

/* Returns where the next section goes. With no @file, it only measures. */
static size_t ane_dump_section(void *file, size_t at, u32 type, const void *elements,
			       u32 element_size, u64 count)
{
	const struct ane_dump_section section = { type, element_size, count };

	if (file) {
		memcpy(file + at, &section, sizeof(section));
		memcpy(file + at + sizeof(section), elements, element_size * count);
	}
	return ALIGN(at + sizeof(section) + element_size * count, 8);
}

static size_t ane_dump_sections(void *file, const struct ane_job *job,
				const struct ane_dump_slot *slots)
{
	const struct ane_dump *dump = &job->client->ane->dump;
	size_t at = sizeof(struct ane_dump_header);

	at = ane_dump_section(file, at, ANE_DUMP_REGISTERS, dump->registers,
			      sizeof(dump->registers[0]), dump->register_count);
	at = ane_dump_section(file, at, ANE_DUMP_DARTS, dump->darts, sizeof(dump->darts[0]),
			      ANE_DART_COUNT);
	at = ane_dump_section(file, at, ANE_DUMP_SLOTS, slots, sizeof(*slots),
			      job->binding_count + 1);
	return ane_dump_section(file, at, ANE_DUMP_STREAM, job->program->code.stream.words, 1,
				job->program->code.footprint.used_size);
}

static void ane_dump_header(struct ane_dump_header *header, const struct ane_job *job)
{
	const struct ane_client *client = job->client;

	*header = (struct ane_dump_header){
		.magic = ANE_DUMP_MAGIC,
		.version = ANE_DUMP_VERSION,
		.header_size = sizeof(*header),
		.soc = client->ane->soc->id,
		.generation = client->ane->soc->generation,
		.status = job->result.status,
		.pid = client->pid,
		.job_id = job->id,
		.start_ns = job->result.start_ns,
		.end_ns = job->result.end_ns,
		.task_count = job->program->code.stream.task_count,
		.first_task_size = job->program->code.stream.first_task_size,
	};
	strscpy(header->comm, client->comm);
}

static void ane_dump_build(const struct ane_job *job)
{
	struct ane_dump_slot *slots __free(kfree) =
		kcalloc(job->binding_count + 1, sizeof(*slots), GFP_KERNEL);
	const struct ane_program *program = job->program;
	size_t size;
	void *file;

	if (!slots)
		return;
	slots[0] = (struct ane_dump_slot){
		.flags = DRM_ANE_SLOT_READ,
		.address = ane_code_address(&program->code),
		.size = program->code.stream.size,
	};
	for (u32 i = 0; i < job->binding_count; i++)
		slots[i + 1] = (struct ane_dump_slot){
			.slot = job->bindings[i].slot,
			.flags = program->code.footprint.slots[job->bindings[i].slot].flags,
			.address = ane_binding_address(&job->bindings[i]),
			.size = ane_binding_size(&job->bindings[i]),
		};

	size = ane_dump_sections(NULL, job, slots);
	file = __vmalloc(size, GFP_KERNEL | __GFP_ZERO | __GFP_NOWARN);
	if (!file)
		return;
	ane_dump_header(file, job);
	ane_dump_sections(file, job, slots);
	dev_coredumpv(job->client->ane->dev, file, size, GFP_KERNEL);
}

void ane_dump_publish(struct ane_job *job)
{
	ane_dump_build(job);
	clear_bit_unlock(0, &job->client->ane->dump.taken);
}
