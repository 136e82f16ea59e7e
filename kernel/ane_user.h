/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Arrays in user memory, whose elements may be larger than the ones that we know. */
#ifndef ANE_USER_H
#define ANE_USER_H

#include <linux/kernel.h>
#include <linux/sizes.h>
#include <linux/uaccess.h>

static inline bool ane_element_size_ok(size_t known, u32 element_size)
{
	return element_size >= known && element_size <= SZ_4K;
}

static inline int ane_get_element(void *to, size_t known, u64 array, u32 element_size, u32 index)
{
	if (!ane_element_size_ok(known, element_size))
		return -EINVAL;
	return copy_struct_from_user(to, known, u64_to_user_ptr(array + (u64)index * element_size),
				     element_size);
}

static inline int ane_put_element(const void *from, size_t known, u64 array, u32 element_size,
				  u32 index)
{
	void __user *to = u64_to_user_ptr(array + (u64)index * element_size);

	if (!ane_element_size_ok(known, element_size))
		return -EINVAL;
	if (copy_to_user(to, from, known) || clear_user(to + known, element_size - known))
		return -EFAULT;
	return 0;
}

#endif
