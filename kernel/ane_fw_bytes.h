/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Little-endian fields at any alignment, for the files that user space builds too. */
#ifndef ANE_FW_BYTES_H
#define ANE_FW_BYTES_H

#include <linux/types.h>
#ifdef __KERNEL__
#include <linux/string.h>
#else
#include <string.h>
#endif

static inline __u64 ane_load(const void *base, __u64 offset, unsigned int width)
{
	const __u8 *bytes = (const __u8 *)base + offset;
	__u64 value = 0;

	while (width--)
		value = value << 8 | bytes[width];
	return value;
}

static inline void ane_store(void *base, __u64 offset, unsigned int width, __u64 value)
{
	__u8 *bytes = (__u8 *)base + offset;

	for (; width--; value >>= 8)
		*bytes++ = value;
}

#endif
