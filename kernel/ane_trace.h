/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM ane

#if !defined(ANE_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define ANE_TRACE_H

#include <linux/tracepoint.h>

#include "ane_client.h"
#include "ane_job.h"

DECLARE_EVENT_CLASS(ane_job,
		    TP_PROTO(const struct ane_job *job),
		    TP_ARGS(job),
		    TP_STRUCT__entry(__field(u64, client)
				     __field(u64, id)
				     __field(u64, context)
				     __field(u64, seqno)
				     __field(u32, tasks)
				     __field(int, status)),
		    TP_fast_assign(__entry->client = job->client->id;
				   __entry->id = job->id;
				   __entry->context = job->fence->context;
				   __entry->seqno = job->fence->seqno;
				   __entry->tasks = job->program->code.stream.task_count;
				   __entry->status = job->result.status;),
		    TP_printk("client=%llu id=%llu fence=%llu:%llu tasks=%u status=%d",
			      __entry->client, __entry->id, __entry->context, __entry->seqno,
			      __entry->tasks, __entry->status));

DEFINE_EVENT(ane_job, ane_job_queue, TP_PROTO(const struct ane_job *job), TP_ARGS(job));
DEFINE_EVENT(ane_job, ane_job_start, TP_PROTO(const struct ane_job *job), TP_ARGS(job));
DEFINE_EVENT(ane_job, ane_job_end, TP_PROTO(const struct ane_job *job), TP_ARGS(job));

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE ane_trace
#include <trace/define_trace.h>
