/* SPDX-License-Identifier: MIT */
/**
 * @file
 * The interface of eiln's libane, with omarchy's additions, for programs that were written for it.
 * New programs should use <ane/runtime.h>.
 *
 * Failures print a line that starts with "LIBANE: ERR: " on standard error. A model may be used by
 * one thread at a time. Indices count inputs, or outputs, from 0.
 */
#ifndef ANE_COMPAT_ANE_H
#define ANE_COMPAT_ANE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifndef ANE_API
#define ANE_API __attribute__((visibility("default")))
#endif

/** The number of channels. A channel is what the rest of libane calls a slot. */
#define TILE_COUNT 32

/** The header of an ANEC file. */
struct anec {
  uint64_t size;
  uint32_t td_size;
  uint32_t td_count;
  uint64_t tsk_size;
  uint64_t krn_size;
  uint32_t src_count;
  uint32_t dst_count;
  uint32_t tiles[TILE_COUNT];
  /** N, C, H, W, and the strides of a plane and of a row in bytes. */
  uint64_t nchw[TILE_COUNT][6];
} __attribute__((packed));

/** A channel's buffer. On the emulator `handle` and `offset` are 0. */
struct ane_bo {
  void* map;
  uint64_t size;
  uint32_t handle;
  uint64_t offset;
};

/** The channel of each input and output. */
struct ane_bind {
  uint8_t src[TILE_COUNT];
  uint8_t dst[TILE_COUNT];
};

struct ane_nn {
  /** The device, or -1 on the emulator. */
  int fd;
  /** The payload: the same as chans[0].map. */
  void* data;
  struct anec anec;
  /** Changes to the weights in channel 0 take effect; changes to the descriptors do not. */
  struct ane_bo chans[TILE_COUNT];
  /** Unused: the driver launches from its own copy of the descriptors. */
  struct ane_bo btsp_chan;
  struct ane_bind bind;
  uint32_t tile_shift;
  /** Always NULL. */
  void* m2;
};

struct ane_dev_info {
  int abi_major;
  uint32_t chip_family;
  int fd;
};

/* NOLINTBEGIN(bugprone-reserved-identifier): existing programs call these names. */

/**
 * Loads an ANEC or HWX file, or returns NULL with errno set. `dev_id` counts the machine's engines.
 * Device 0 is $ANE_DEVICE if that is set, and the emulator on a machine that is not Apple silicon.
 */
ANE_API struct ane_nn* __ane_init(const char* path, int dev_id);
/** The same, with buffer sizes in units of 1 << `tile_shift` bytes, from 1 to 20. */
ANE_API struct ane_nn* __ane_init_shift(const char* path, int dev_id, uint32_t tile_shift);
ANE_API void __ane_free(struct ane_nn* nn);

/** The size of the whole channel, not of its tensor; 0 for an index that is out of range. */
ANE_API uint64_t __ane_src_size(struct ane_nn* nn, uint32_t idx);
ANE_API uint64_t __ane_dst_size(struct ane_nn* nn, uint32_t idx);
/** These copy the whole channel, unchanged. */
ANE_API void __ane_send(struct ane_nn* nn, const void* from, uint32_t idx);
ANE_API void __ane_read(struct ane_nn* nn, void* to, uint32_t idx);
/** These convert from and to dense NCHW fp16. They return 0 or a negative errno. */
ANE_API int __ane_tile_send(struct ane_nn* nn, const void* from, uint32_t idx);
ANE_API int __ane_tile_read(struct ane_nn* nn, void* to, uint32_t idx);

/* NOLINTEND(bugprone-reserved-identifier) */

#define ane_init(path) __ane_init(path, 0)
#define ane_free(nn) __ane_free(nn)
#define to_anec(nn) (&(nn)->anec)
#define ane_src_count(nn) (to_anec(nn)->src_count)
#define ane_dst_count(nn) (to_anec(nn)->dst_count)
#define ane_src_size(nn, idx) __ane_src_size(nn, idx)
#define ane_dst_size(nn, idx) __ane_dst_size(nn, idx)
#define ane_send(nn, from, idx) __ane_send(nn, from, idx)
#define ane_read(nn, to, idx) __ane_read(nn, to, idx)
#define ane_tile_send(nn, from, idx) __ane_tile_send(nn, from, idx)
#define ane_tile_read(nn, to, idx) __ane_tile_read(nn, to, idx)

/** Runs the model and waits. Returns 0, or -1 with errno set. */
ANE_API int ane_exec(struct ane_nn* nn);
/** ane_exec() for a batch of 0 or 1, and otherwise -ENOSYS. */
ANE_API int ane_exec_batch(struct ane_nn* nn, uint32_t batch);
/**
 * Runs repeatedly, with the buffers of an input and an output swapped in every second run. After an
 * even number, the result is in the input's buffer. Returns -EINVAL for no iterations, a bad index
 * or buffers of unequal size, and otherwise what ane_exec() does.
 */
ANE_API int ane_exec_loop(struct ane_nn* nn, uint32_t iterations, uint32_t src_idx,
                          uint32_t dst_idx);

/** Dense `data` to `tile`, whose planes take P bytes and rows R. The padding is zeroed. */
ANE_API void ane_tile(const void* data, void* tile, uint64_t N, uint64_t C, uint64_t H, uint64_t W,
                      uint64_t P, uint64_t R);
/** `tile` to dense `data`. */
ANE_API void ane_untile(void* data, const void* tile, uint64_t N, uint64_t C, uint64_t H,
                        uint64_t W, uint64_t P, uint64_t R);

/** The bytes from the start of the weights to the end of channel 0. */
ANE_API uint64_t ane_kernel_capacity(struct ane_nn* nn);
/** Overwrites the weights. Returns 0, or -EINVAL if `from` is NULL or `size` is too large. */
ANE_API int ane_bind_kernel(struct ane_nn* nn, const void* from, uint64_t size);
/** Replaces a channel's entry in `nchw`. Returns 0 or -EINVAL. */
ANE_API int ane_set_oracle_nchw(struct ane_nn* nn, uint32_t channel, const uint64_t nchw[6]);
/**
 * Returns 0 or a negative errno. The caller closes `fd`. The emulator passes for an M1 whose `fd`
 * is -1.
 */
ANE_API int ane_device_info(int dev_id, struct ane_dev_info* info);

/* What eiln's Python module calls. The last two take a pointer for each input, or each output. */
ANE_API void* pyane_init(const char* path, int dev_id);
ANE_API int pyane_free(struct ane_nn* nn);
ANE_API int pyane_exec(struct ane_nn* nn);
ANE_API int pyane_send(struct ane_nn* nn, ...);
ANE_API int pyane_read(struct ane_nn* nn, ...);

#ifdef __cplusplus
}
#endif

#endif
