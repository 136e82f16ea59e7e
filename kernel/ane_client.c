// SPDX-License-Identifier: GPL-2.0-only OR MIT

#include <linux/slab.h>

#include <drm/drm_drv.h>
#include <drm/drm_file.h>
#include <drm/drm_print.h>

#include "ane_client.h"
#include "ane_device.h"
#include "ane_program.h"

static void ane_client_release(struct kref *ref)
{
	struct ane_client *client = container_of(ref, struct ane_client, ref);
	struct ane_device *ane = client->ane;

	if (!IS_ERR_OR_NULL(client->space))
		ane_space_put(client->space);
	if (client->spare_page)
		__free_page(client->spare_page);
	mutex_destroy(&client->submit_lock);
	kvfree(client->results);
	kfree(client);
	drm_dev_put(&ane->drm);
}

void ane_client_put(struct ane_client *client)
{
	kref_put(&client->ref, ane_client_release);
}

static int ane_client_init(struct ane_client *client)
{
	struct ane_device *ane = client->ane;

	client->space = ane->isolated ? ane_space_create(ane) : ane_space_get(ane->kernel_space);
	if (IS_ERR(client->space))
		return PTR_ERR(client->space);
	client->spare_page = alloc_page(GFP_KERNEL_ACCOUNT | __GFP_ZERO);
	if (!client->spare_page)
		return -ENOMEM;

	for (int i = 0; i < ANE_PRIORITY_COUNT; i++) {
		int ret = ane_queue_init(&client->queues[i], ane, i);

		if (ret) {
			while (i--)
				ane_queue_close(client->ane, &client->queues[i], ret);
			return ret;
		}
	}
	guard(mutex)(&ane->clients_lock);
	list_add_tail(&client->link, &ane->clients);
	return 0;
}

int ane_client_open(struct drm_device *drm, struct drm_file *file)
{
	struct ane_device *ane = to_ane(drm);
	struct ane_client *client = kzalloc(sizeof(*client), GFP_KERNEL_ACCOUNT);
	int idx, ret;

	if (!client)
		return -ENOMEM;
	kref_init(&client->ref);
	drm_dev_get(drm);
	client->ane = ane;
	client->id = file->client_id;
	client->pid = task_tgid_nr(current);
	get_task_comm(client->comm, current);
	xa_init_flags(&client->programs, XA_FLAGS_ALLOC1 | XA_FLAGS_ACCOUNT);
	mutex_init(&client->submit_lock);
	spin_lock_init(&client->lock);
	INIT_LIST_HEAD(&client->unfinished);

	/* The start-up test decides whether clients get address spaces of their own. */
	if (wait_for_completion_killable(&ane->engine.tested)) {
		ret = -EINTR;
	} else if (!drm_dev_enter(drm, &idx)) {
		ret = -ENODEV;
	} else {
		ret = ane_client_init(client);
		drm_dev_exit(idx);
	}
	if (ret)
		ane_client_put(client);
	else
		file->driver_priv = client;
	return ret;
}

static void ane_client_close_queues(struct ane_client *client, int status)
{
	lockdep_assert_held(&client->ane->clients_lock);
	if (list_empty(&client->link))
		return;
	list_del_init(&client->link);
	for (int i = 0; i < ANE_PRIORITY_COUNT; i++)
		ane_queue_close(client->ane, &client->queues[i], status);
}

void ane_client_close(struct drm_device *drm, struct drm_file *file)
{
	struct ane_client *client = file->driver_priv;
	struct ane_program *program;
	unsigned long handle;

	scoped_guard(mutex, &client->ane->clients_lock)
		ane_client_close_queues(client, -ECANCELED);
	xa_for_each(&client->programs, handle, program)
		ane_program_put(program);
	xa_destroy(&client->programs);
	if (client->restart_after_close)
		ane_engine_request_restart(client->ane);
	ane_client_put(client);
}

void ane_clients_close_all(struct ane_device *ane)
{
	struct ane_client *client, *next;

	guard(mutex)(&ane->clients_lock);
	list_for_each_entry_safe(client, next, &ane->clients, link)
		ane_client_close_queues(client, -ENODEV);
}

void ane_client_show_fdinfo(struct drm_printer *p, struct drm_file *file)
{
	struct ane_client *client = file->driver_priv;

	drm_printf(p, "drm-engine-ane:\t%lld ns\n", atomic64_read(&client->engine_ns));
	drm_show_memory_stats(p, file);
}
