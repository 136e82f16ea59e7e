// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The debugfs files that watch the firmware. ane_fw_lab.h describes them. */

#include <linux/debugfs.h>
#include <linux/kfifo.h>
#include <linux/poll.h>
#include <linux/vmalloc.h>

#include <drm/drm_drv.h>

#include "ane_fw.h"

#define READER_FIFO_SIZE	SZ_4M
/* Removing a debugfs file waits for its readers, so they look for an unbind this often. */
#define READER_WAKE_MS		100
#define RING_CHANNELS		8

struct ane_fw_reader {
	struct ane_fw *fw;
	struct list_head link;
	bool only_log;
	u64 lost;
	wait_queue_head_t wait;
	struct mutex read_lock; /* a kfifo allows one reader at a time */
	DECLARE_KFIFO_PTR(fifo, u8);
	void *storage;
};

static bool ane_fw_reader_put(struct ane_fw_reader *reader, const struct ane_fw_record *record,
			      const void *data)
{
	static const u8 padding[8];
	const u32 padded = ALIGN(record->size, sizeof(padding));

	if (kfifo_avail(&reader->fifo) < sizeof(*record) + padded)
		return false;
	kfifo_in(&reader->fifo, (const u8 *)record, sizeof(*record));
	if (record->size)
		kfifo_in(&reader->fifo, (const u8 *)data, record->size);
	kfifo_in(&reader->fifo, padding, padded - record->size);
	return true;
}

void ane_fw_trace(struct ane_fw *fw, u32 kind, const u64 words[3], const void *data, u32 size)
{
	struct ane_fw_record record = { kind, size, 0, { words[0], words[1], words[2] } };
	struct ane_fw_reader *reader;

	if (!ane_fw_is_watched(fw))
		return;
	record.time_ns = ktime_get_ns();
	spin_lock(&fw->readers_lock);
	list_for_each_entry(reader, &fw->readers, link) {
		const struct ane_fw_record gap = {
			ANE_FW_RECORD_LOST, 0, record.time_ns, { reader->lost }
		};

		if (reader->only_log && kind != ANE_FW_RECORD_LOG)
			continue;
		if (reader->lost && ane_fw_reader_put(reader, &gap, NULL))
			reader->lost = 0;
		if (reader->lost || !ane_fw_reader_put(reader, &record, data))
			reader->lost++;
		wake_up(&reader->wait);
	}
	spin_unlock(&fw->readers_lock);
}

void ane_fw_wake_readers(struct ane_fw *fw)
{
	struct ane_fw_reader *reader;

	spin_lock(&fw->readers_lock);
	list_for_each_entry(reader, &fw->readers, link)
		wake_up(&reader->wait);
	spin_unlock(&fw->readers_lock);
}

static int ane_fw_reader_open(struct inode *inode, struct file *file, bool only_log)
{
	struct ane_fw_reader *reader __free(kfree) = kzalloc(sizeof(*reader), GFP_KERNEL);
	struct ane_fw *fw = inode->i_private;

	if (!reader)
		return -ENOMEM;
	reader->storage = vmalloc(READER_FIFO_SIZE);
	if (!reader->storage || kfifo_init(&reader->fifo, reader->storage, READER_FIFO_SIZE))
		return -ENOMEM;
	reader->fw = fw;
	reader->only_log = only_log;
	init_waitqueue_head(&reader->wait);
	mutex_init(&reader->read_lock);
	drm_dev_get(&fw->ane->drm);

	spin_lock(&fw->readers_lock);
	list_add_tail(&reader->link, &fw->readers);
	spin_unlock(&fw->readers_lock);
	ane_fw_linger(fw);
	file->private_data = no_free_ptr(reader);
	return stream_open(inode, file);
}

static int ane_fw_trace_open(struct inode *inode, struct file *file)
{
	return ane_fw_reader_open(inode, file, false);
}

static int ane_fw_log_open(struct inode *inode, struct file *file)
{
	return ane_fw_reader_open(inode, file, true);
}

static int ane_fw_reader_release(struct inode *inode, struct file *file)
{
	struct ane_fw_reader *reader = file->private_data;
	struct ane_fw *fw = reader->fw;

	spin_lock(&fw->readers_lock);
	list_del(&reader->link);
	spin_unlock(&fw->readers_lock);
	vfree(reader->storage);
	kfree(reader);
	drm_dev_put(&fw->ane->drm);
	return 0;
}

static ssize_t ane_fw_reader_read(struct file *file, char __user *to, size_t size, loff_t *pos)
{
	struct ane_fw_reader *reader = file->private_data;
	unsigned int copied = 0;

	while (size && !copied) {
		long ret;

		mutex_lock(&reader->read_lock);
		ret = kfifo_to_user(&reader->fifo, to, min_t(size_t, size, READER_FIFO_SIZE),
				    &copied);
		mutex_unlock(&reader->read_lock);
		if (ret || copied || drm_dev_is_unplugged(&reader->fw->ane->drm))
			return copied ?: ret;
		if (file->f_flags & O_NONBLOCK)
			return -EAGAIN;
		ret = wait_event_interruptible_timeout(reader->wait, !kfifo_is_empty(&reader->fifo),
						       msecs_to_jiffies(READER_WAKE_MS));
		if (ret < 0)
			return ret;
	}
	return 0;
}

static __poll_t ane_fw_reader_poll(struct file *file, poll_table *table)
{
	struct ane_fw_reader *reader = file->private_data;

	poll_wait(file, &reader->wait, table);
	return (kfifo_is_empty(&reader->fifo) ? 0 : EPOLLIN | EPOLLRDNORM) |
	       (drm_dev_is_unplugged(&reader->fw->ane->drm) ? EPOLLHUP : 0);
}

static const struct file_operations ane_fw_trace_fops = {
	.owner = THIS_MODULE,
	.open = ane_fw_trace_open,
	.release = ane_fw_reader_release,
	.read = ane_fw_reader_read,
	.poll = ane_fw_reader_poll,
};

static const struct file_operations ane_fw_log_fops = {
	.owner = THIS_MODULE,
	.open = ane_fw_log_open,
	.release = ane_fw_reader_release,
	.read = ane_fw_reader_read,
	.poll = ane_fw_reader_poll,
};

/* The area is as the last firmware left it, if none is running. */
static int ane_fw_rings_show(struct seq_file *m, void *unused)
{
	struct ane_fw *fw = m->private;
	struct ane_fw_record record = { .kind = ANE_FW_RECORD_RINGS, .time_ns = ktime_get_ns() };

	guard(mutex)(&fw->lock);
	if (!fw->ipc_size)
		return -ENODATA;
	record.size = fw->ipc_size;
	record.words[0] = ane_fw_address(fw, ANE_FW_MEM_IPC);
	record.words[1] = fw->table_address;
	record.words[2] = RING_CHANNELS;
	seq_write(m, &record, sizeof(record));
	seq_write(m, fw->memory[ANE_FW_MEM_IPC].cpu, ALIGN(record.size, 8));
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(ane_fw_rings);

void ane_fw_debugfs_init(struct ane_device *ane)
{
	debugfs_create_file("fw_trace", 0400, ane->drm.debugfs_root, ane->fw, &ane_fw_trace_fops);
	debugfs_create_file("fw_log", 0400, ane->drm.debugfs_root, ane->fw, &ane_fw_log_fops);
	debugfs_create_file("fw_rings", 0400, ane->drm.debugfs_root, ane->fw, &ane_fw_rings_fops);
}
