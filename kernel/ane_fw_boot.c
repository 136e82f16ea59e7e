// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Finding the image, starting the coprocessor and stopping it. The protocol is
 * a handshake in scratch registers, and not RTKit's over the mailbox.
 */

#include <linux/delay.h>
#include <linux/firmware.h>
#include <linux/iommu.h>
#include <linux/iopoll.h>
#include <linux/random.h>
#include <linux/vmalloc.h>

#include <crypto/sha2.h>

#include "ane_fw.h"
#include "ane_fw_bytes.h"
#include "ane_fw_image.h"
#include "ane_params.h"

#define FW_READY		0x08042006
#define FW_WAKE			0xf7fbdff9
#define FW_MAX_IPC		SZ_1M
#define FW_MAX_HEAP		SZ_32M
#define FW_MAX_CHANNELS		32
#define FW_TIMER_HZ		24000000

#define FW_HANDSHAKE_US		USEC_PER_SEC
#define FW_FIRST_COMMAND_MS	2000
#define FW_STOP_US		100000
#define FW_IDLE_READS		20

static const struct {
	u32 reg, value;
} ane_fw_bridge_settings[] = {
	{ 0x000, 0x00000010 }, { 0x038, 0x00050020 }, { 0x03c, 0x000a0030 },
	{ 0x400, 0x40010001 }, { 0x600, 0x01ffffff }, { 0x738, 0x00200020 },
	{ 0x798, 0x00100030 }, { 0x7f8, 0x0100000a }, { 0x900, 0x00000101 },
	{ 0x410, 0x00001100 }, { 0x420, 0x00001100 }, { 0x430, 0x00001100 },
};

static bool ane_fw_is_known(const struct ane_fw_build *build, const struct firmware *image)
{
	char text[2 * SHA256_DIGEST_SIZE + 1];
	u8 digest[SHA256_DIGEST_SIZE];

	sha256(image->data, image->size, digest);
	snprintf(text, sizeof(text), "%*phN", SHA256_DIGEST_SIZE, digest);
	return !strcmp(text, build->sha256);
}

void ane_fw_free_memory(struct ane_fw *fw)
{
	struct ane_device *ane = fw->ane;

	if (fw->entry) {
		iommu_unmap(ane->kernel_space->domain, fw->entry, ANE_FW_STAGE_SIZE);
		iommu_unmap(ane->kernel_space->domain, ane->soc->firmware->pmgr_page, PAGE_SIZE);
		fw->entry = 0;
	}
	for (int i = 0; i < ANE_FW_MEM_COUNT; i++)
		ane_block_free(&fw->memory[i]);
	memset(fw->memory, 0, sizeof(fw->memory));
	bitmap_free(fw->pool_used);
	kvfree(fw->pool_lengths);
	fw->pool_used = NULL;
	fw->pool_lengths = NULL;
}

/* A restart cannot allocate, so this takes the most that the firmware may ask for. */
static int ane_fw_alloc_memory(struct ane_fw *fw)
{
	const size_t sizes[ANE_FW_MEM_COUNT] = {
		[ANE_FW_MEM_IMAGE] = ANE_FW_STAGE_SIZE,
		[ANE_FW_MEM_INIT] = ANE_FW_POOL_SIZE,
		[ANE_FW_MEM_IPC] = FW_MAX_IPC + 1,
		[ANE_FW_MEM_HEAP] = FW_MAX_HEAP,
		[ANE_FW_MEM_POOL] = (size_t)SZ_1M *
				    (ane_params.fw_pool_mb ?: fw->ane->soc->firmware->pool_mb),
		[ANE_FW_MEM_COMMAND] = ANE_FW_WIRE_MAX,
	};
	int ret;

	fw->pool_pages = sizes[ANE_FW_MEM_POOL] >> PAGE_SHIFT;
	fw->pool_used = bitmap_zalloc(fw->pool_pages, GFP_KERNEL);
	fw->pool_lengths = kvcalloc(fw->pool_pages, sizeof(*fw->pool_lengths), GFP_KERNEL);
	ret = fw->pool_used && fw->pool_lengths ? 0 : -ENOMEM;
	for (int i = 0; !ret && i < ANE_FW_MEM_COUNT; i++)
		ret = ane_block_share(&fw->memory[i], fw->ane->kernel_space, sizes[i]);
	return ret;
}

static const char *ane_fw_accept(struct ane_fw *fw, const struct firmware *image)
{
	const struct ane_fw_build *build = fw->ane->soc->firmware->build;
	const struct ane_fw_patches dry_run = {};

	if (!ane_fw_is_known(build, image) && !READ_ONCE(ane_params.unknown_firmware))
		return "it is not the image of macOS 13.5";
	if (ane_fw_alloc_memory(fw))
		return "there is not enough memory for it";
	return ane_fw_stage(fw->memory[ANE_FW_MEM_IMAGE].cpu, image->data, image->size, build,
			    &dry_run);
}

/* The image stays cached, since a restart cannot wait for the file system. */
const char *ane_fw_prepare(struct ane_device *ane)
{
	const char *file = ane->soc->firmware->build->file, *problem = "it is missing";
	const struct firmware *image;
	struct ane_fw *fw = ane->fw;

	if (fw->image)
		return NULL;
	if (!firmware_request_nowarn(&image, file, ane->dev))
		problem = ane_fw_accept(fw, image);
	if (!problem) {
		fw->image = image;
		return NULL;
	}
	release_firmware(image);
	ane_fw_free_memory(fw);
	snprintf(fw->complaint, sizeof(fw->complaint),
		 "cannot use the firmware %s: %s; install it with 'sudo ane fw extract'",
		 file, problem);
	return fw->complaint;
}

/* The core starts at a locked address, and drives its power domains through PMGR. */
static int ane_fw_map_fixed(struct ane_fw *fw, u64 entry)
{
	struct iommu_domain *domain = fw->ane->kernel_space->domain;
	const u64 pmgr = fw->ane->soc->firmware->pmgr_page;
	const gfp_t gfp = GFP_NOWAIT | __GFP_HIGH;
	const int prot = IOMMU_READ | IOMMU_WRITE;
	size_t done = 0;
	int ret;

	if (fw->entry)
		return fw->entry == entry ? 0 : -EIO;
	if (entry < fw->ane->soc->address_limit || !PAGE_ALIGNED(entry) ||
	    entry + ANE_FW_STAGE_SIZE - 1 > domain->geometry.aperture_end)
		return -ERANGE;
	ret = iommu_map(domain, pmgr, pmgr, PAGE_SIZE, prot | IOMMU_MMIO, gfp);
	if (ret)
		return ret;
	for (; done < ANE_FW_STAGE_SIZE; done += PAGE_SIZE) {
		struct page *page = vmalloc_to_page(fw->memory[ANE_FW_MEM_IMAGE].cpu + done);

		ret = iommu_map(domain, entry + done, page_to_phys(page), PAGE_SIZE,
				prot | (fw->ane->coherent ? IOMMU_CACHE : 0), gfp);
		if (ret) {
			iommu_unmap(domain, entry, done);
			iommu_unmap(domain, pmgr, PAGE_SIZE);
			return ret;
		}
	}
	fw->entry = entry;
	return 0;
}

/* No boot without these pauses is on record. */
static void ane_fw_pause(void)
{
	fsleep(READ_ONCE(ane_params.fw_pause_ms) * USEC_PER_MSEC);
}

static bool ane_fw_scratch_becomes(struct ane_fw *fw, int n, u32 wanted)
{
	u32 value;

	ane_fw_pause();
	return !read_poll_timeout(fw_read, value, value == wanted, 200, FW_HANDSHAKE_US, false, fw,
				  FW_SCRATCH(n));
}

static const char *ane_fw_release_core(struct ane_fw *fw)
{
	struct ane_fw_patches patches = {
		.chip = fw->ane->soc->id,
		.revision = fw->revision,
		.engine = fw->window_address,
		.guard = get_random_u64(),
	};
	u64 rvbar;

	if (!(fw_read(fw, FW_CPU_STATUS) & FW_CPU_STOPPED))
		return "an earlier firmware is still running";
	rvbar = readq(fw->ane->regs + FW_RVBAR);
	patches.entry = rvbar & FW_RVBAR_ADDRESS;
	if (!(rvbar & FW_RVBAR_LOCKED))
		return "the boot loader has not set RVBAR";
	if (ane_fw_map_fixed(fw, patches.entry))
		return "its entry address cannot be mapped; apple-dart may lack four-level tables";
	/* Afresh each time, as a run changes the image's data. */
	if (ane_fw_stage(fw->memory[ANE_FW_MEM_IMAGE].cpu, fw->image->data, fw->image->size,
			 fw->ane->soc->firmware->build, &patches))
		return "its image cannot be patched";
	ane_fw_pause();

	for (size_t i = 0; i < ARRAY_SIZE(ane_fw_bridge_settings); i++)
		fw_write(fw, ane_fw_bridge_settings[i].reg, ane_fw_bridge_settings[i].value);
	for (int n = 0; n < FW_SCRATCH_COUNT; n++)
		fw_write(fw, FW_SCRATCH(n), 0);
	fw_write(fw, FW_SCRATCH(6), 1);	/* rings, and not the mailbox */
	fw_write(fw, FW_SCRATCH(7), 1);
	fw_write(fw, FW_SCRATCH(7), 0);
	ane_fw_pause();
	fw_write(fw, FW_CPU_CONTROL, 0);
	fw_write(fw, FW_CPU_CONTROL, FW_CPU_RUN);
	return NULL;
}

static const char *ane_fw_handshake(struct ane_fw *fw)
{
	struct ane_fw_boot_memory memory = {
		.image = ane_fw_address(fw, ANE_FW_MEM_IMAGE),
		.pool = ane_fw_address(fw, ANE_FW_MEM_INIT),
		.ipc.address = ane_fw_address(fw, ANE_FW_MEM_IPC),
		.heap.address = ane_fw_address(fw, ANE_FW_MEM_HEAP),
	};
	u32 channels, size;
	u64 table;

	if (!ane_fw_scratch_becomes(fw, 7, FW_READY))
		return "it did not get ready";
	channels = fw_read(fw, FW_SCRATCH(0));
	memory.ipc.size = fw_read(fw, FW_SCRATCH(1)) + 1ull;
	memory.heap.size = fw_read(fw, FW_SCRATCH(3));
	if (channels > FW_MAX_CHANNELS || memory.ipc.size > FW_MAX_IPC + 1 ||
	    memory.heap.size > FW_MAX_HEAP)
		return "it asked for too much memory";
	fw->ipc_size = memory.ipc.size;

	memset(fw->memory[ANE_FW_MEM_INIT].cpu, 0, ANE_FW_POOL_SIZE);
	memset(fw->memory[ANE_FW_MEM_IPC].cpu, 0, PAGE_ALIGN(memory.ipc.size));
	memset(fw->memory[ANE_FW_MEM_HEAP].cpu, 0, PAGE_ALIGN(memory.heap.size));
	size = ane_fw_build_init(fw->command, &memory);
	memcpy(fw->memory[ANE_FW_MEM_INIT].cpu, fw->command, size);
	/* The record before its address. */
	wmb();
	fw_write(fw, FW_SCRATCH(0), lower_32_bits(memory.pool));
	fw_write(fw, FW_SCRATCH(1), upper_32_bits(memory.pool));
	fw_write(fw, FW_SCRATCH(7), FW_WAKE);

	if (!ane_fw_scratch_becomes(fw, 7, FW_READY))
		return "it did not take its init record";
	table = fw_read(fw, FW_SCRATCH(0));
	table |= (u64)fw_read(fw, FW_SCRATCH(1)) << 32;
	if (ane_fw_find_channels(fw, table))
		return "its channel table is malformed";
	/* The idle slots before the firmware looks at them. */
	wmb();
	fw_write(fw, FW_SCRATCH(3), FW_READY);
	if (!ane_fw_scratch_becomes(fw, 3, 0))
		return "it did not start its rings";

	ane_fw_trace(fw, ANE_FW_RECORD_BOOT, (u64[3]) { fw->ane->soc->id, fw->entry }, fw->command,
		     size);
	return NULL;
}

/* Needs a core that has been without power since it last ran. */
int ane_fw_boot(struct ane_fw *fw)
{
	const char *problem;
	int ret;

	fw->needs_halt = true;
	problem = ane_fw_release_core(fw) ?: ane_fw_handshake(fw);
	if (problem)
		return ane_fw_break(fw, -EIO, problem);
	fw->state = ANE_FW_RUNNING;
	ane_fw_listen(fw, true);

	/* It is the only command that is needed, and several that macOS sends would hang. */
	ret = ane_fw_command(fw, ane_fw_build_config_get(fw->command), FW_FIRST_COMMAND_MS);
	if (ret || ane_load(fw->command, ANE_FW_CONFIG_GET_TIMER_HZ, 4) != FW_TIMER_HZ)
		return ane_fw_break(fw, -EIO, "its first answer is wrong");
	return 0;
}

static bool ane_fw_stays_idle(struct ane_fw *fw, unsigned int *streak)
{
	*streak = fw_read(fw, FW_CPU_STATUS) & FW_CPU_IDLE ? *streak + 1 : 0;
	return *streak >= FW_IDLE_READS;
}

static bool ane_fw_power_down(struct ane_fw *fw)
{
	u16 *status = fw->memory[ANE_FW_MEM_COMMAND].cpu + ANE_FW_HEADER_STATUS;
	unsigned int streak = 0;
	u16 marker;
	bool idle;

	return !ane_fw_await_quiet(fw) && !ane_fw_post(fw, ane_fw_build_power_down(fw->command)) &&
	       !read_poll_timeout(READ_ONCE, marker, !marker, 100, FW_STOP_US, false, *status) &&
	       !read_poll_timeout(ane_fw_stays_idle, idle, idle, 400, FW_STOP_US, false, fw,
				  &streak);
}

/* Before the power goes. Asserting reset on a live core would reset the whole chip. */
void ane_fw_halt(struct ane_fw *fw)
{
	bool orderly;
	u32 status;

	orderly = fw->state == ANE_FW_RUNNING && ane_fw_power_down(fw);
	ane_fw_listen(fw, false);
	fw_write(fw, FW_CPU_CONTROL, 0);
	/* A busy core never stops, and only the loss of power ends it. */
	if (read_poll_timeout(fw_read, status, status & FW_CPU_STOPPED, 500, FW_STOP_US, false, fw,
			      FW_CPU_STATUS))
		orderly = false;
	ane_fw_trace(fw, ANE_FW_RECORD_STOP, (u64[3]) { !orderly }, NULL, 0);

	fw->needs_halt = false;
	fw->state = ANE_FW_BROKEN;
}
