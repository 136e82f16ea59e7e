/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The task manager of the M1 family. Offsets are from the engine's window. */
#ifndef ANE_TM_REGS_H
#define ANE_TM_REGS_H

#include <linux/bits.h>

#define TM_WINDOW_SIZE		0x24000

#define TM_LAUNCH_ADDR		0x20000
#define TM_LAUNCH_INFO		0x20004
#define   TM_FIRST_WORDS	GENMASK(31, 16)	/* minus 1 */
#define   TM_TASK_COUNT		GENMASK(15, 0)
#define TM_DOORBELL		0x20008
#define   TM_DOORBELL_QUEUE	GENMASK(10, 8)
#define TM_ENABLE		0x2000c
#define   TM_ENABLE_RUN		BIT(12)
#define   TM_ENABLE_DISPATCH	BIT(13)		/* set at power-on; never clear it */

#define TM_FIFO_COUNT		2
#define TM_EVENT_COUNT(fifo)	(0x20014 + 0x14 * (fifo))
#define TM_EVENT_INFO(fifo)	(0x20018 + 0x14 * (fifo))
#define   TM_EVENT_CODE		GENMASK(31, 24)
#define   TM_EVENT_FINISHED	0x05
#define   TM_EVENT_NETWORK	GENMASK(23, 16)
#define   TM_EVENT_TASK		GENMASK(15, 0)
#define TM_EVENT_WORD1(fifo)	(0x2001c + 0x14 * (fifo))
#define TM_EVENT_TIME(fifo)	(0x20020 + 0x14 * (fifo))
#define TM_EVENT_WORD3(fifo)	(0x20024 + 0x14 * (fifo))

#define TM_COMMITTED		0x20044
#define TM_STATUS		0x20054
#define   TM_STATUS_IDLE	BIT(0)
#define TM_DIAG1		0x20058
#define TM_DIAG2		0x2005c
#define TM_DIAG3		0x20060
#define TM_IRQ_CFG1		0x20068
#define   TM_IRQ_CFG1_VALUE	0x04000000
#define TM_IRQ_ACK		0x2006c
#define   TM_IRQ_ACK_EVENTS	BIT(1)
#define TM_IRQ_CFG2		0x20070
#define   TM_IRQ_CFG2_VALUE	0x6

#define TQ_COUNT		8
#define TQ_REG(queue, offset)	(0x21000 + 0x148 * (queue) + (offset))
#define TQ_ACTIVE(queue)	TQ_REG(queue, 0x000)
#define TQ_PRIORITY(queue)	TQ_REG(queue, 0x010)
#define TQ_A_BAR(queue, slot)	TQ_REG(queue, 0x020 + 4 * (slot))
#define TQ_A_NID(queue)		TQ_REG(queue, 0x0a0)
#define TQ_B_NID(queue)		TQ_REG(queue, 0x12c)
#define   TQ_NID_NETWORK	GENMASK(15, 8)
#define   TQ_NID_VALID		BIT(0)
#define TQ_B_SIZE(queue)	TQ_REG(queue, 0x130)
#define TQ_B_ADDR(queue)	TQ_REG(queue, 0x134)

#endif
