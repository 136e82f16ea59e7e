// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The lab's ioctls: the only way for unchecked bytes to reach the firmware. */

#include <linux/capability.h>
#include <linux/slab.h>

#include <drm/drm_file.h>

#include "ane_buffer.h"
#include "ane_client.h"
#include "ane_fw.h"
#include "ane_fw_raw.h"
#include "ane_params.h"

#define MAX_TIMEOUT_MS 60000

struct ane_fw_raw_command {
	void *bytes;
	u32 size, timeout_ms;
};

static int ane_fw_raw_permit(struct ane_device *ane, bool raw)
{
	if (!ane->fw)
		return -EOPNOTSUPP;
	if (!capable(CAP_SYS_RAWIO))
		return -EPERM;
	return raw && !READ_ONCE(ane_params.fw_raw) ? -EACCES : 0;
}

static int ane_fw_raw_exchange(struct ane_device *ane, void *data)
{
	struct ane_fw_raw_command *command = data;
	struct ane_fw *fw = ane->fw;
	int ret;

	/* A firmware that has hung is left for the experimenter to look at. */
	scoped_guard(mutex, &fw->lock)
		ret = fw->state == ANE_FW_BROKEN && fw->listening ? -EIO : 0;
	ret = ret ?: ane_engine_wake(ane);
	if (ret)
		return ret;

	guard(mutex)(&fw->lock);
	/* Events of the experimenter's calls are not the driver's business. */
	fw->call.sent = false;
	memcpy(fw->command, command->bytes, command->size);
	ret = ane_fw_exchange(fw, command->size, command->timeout_ms);
	memcpy(command->bytes, fw->command, command->size);
	return ret;
}

int ane_ioctl_fw_send(struct drm_device *drm, void *data, struct drm_file *file)
{
	const struct drm_ane_fw_send *args = data;
	struct ane_fw_raw_command command = { .size = args->size, .timeout_ms = args->timeout_ms };
	int ret = ane_fw_raw_permit(to_ane(drm), true);

	if (ret)
		return ret;
	if (args->flags || args->pad || args->size < ANE_FW_HEADER_SIZE ||
	    args->size > DRM_ANE_FW_MAX_COMMAND || !args->timeout_ms ||
	    args->timeout_ms > MAX_TIMEOUT_MS)
		return -EINVAL;
	command.bytes = memdup_user(u64_to_user_ptr(args->command), args->size);
	if (IS_ERR(command.bytes))
		return PTR_ERR(command.bytes);
	ret = ane_engine_call(to_ane(drm), ane_fw_raw_exchange, &command);
	if (!ret && copy_to_user(u64_to_user_ptr(args->command), command.bytes, args->size))
		ret = -EFAULT;
	kfree(command.bytes);
	return ret;
}

int ane_ioctl_fw_address(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct ane_client *client = file->driver_priv;
	struct drm_ane_fw_address *args = data;
	int ret = ane_fw_raw_permit(to_ane(drm), true);
	struct ane_mapping *mapping;

	if (ret)
		return ret;
	if (args->flags)
		return -EINVAL;
	mapping = ane_mapping_lookup(file, args->handle);
	if (!mapping)
		return -ENOENT;
	WRITE_ONCE(client->restart_after_close, true);
	args->address = ane_region_address(&mapping->region);
	ane_mapping_put(mapping);
	return 0;
}

int ane_ioctl_fw_restart(struct drm_device *drm, void *data, struct drm_file *file)
{
	const struct drm_ane_fw_restart *args = data;
	int ret = ane_fw_raw_permit(to_ane(drm), false);

	if (ret)
		return ret;
	return args->flags || args->pad ? -EINVAL : ane_engine_reset(to_ane(drm));
}
