/* SPDX-License-Identifier: GPL-2.0-or-later OR MIT */
/*
 * C ABI between QEMU's model-bridge device and a device model in a shared
 * library. Every call, in both directions, is made with QEMU's global lock
 * held, so a model must call the host only from within one of its own callbacks.
 */
#ifndef MODEL_BRIDGE_H
#define MODEL_BRIDGE_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define MODEL_BRIDGE_ABI 2
#define MODEL_BRIDGE_NUM_IRQS 16

struct model_bridge_host {
  uint32_t abi;
  void* ctx;
  /* Host pointer to guest RAM, or NULL unless the whole range is RAM. */
  void* (*ram)(void* ctx, uint64_t phys, uint64_t size);
  /* Drives level-triggered line 0 <= line < MODEL_BRIDGE_NUM_IRQS. */
  void (*set_irq)(void* ctx, unsigned line, bool level);
  /* The guest's virtual time. */
  uint64_t (*now_ns)(void* ctx);
  /* Sets the one-shot timer to a virtual time, replacing any earlier setting. */
  void (*arm_timer)(void* ctx, uint64_t deadline_ns);
  /* Stops or restarts virtual time, so that the host's speed does not show in it. */
  void (*hold_time)(void* ctx, bool hold);
  /* Instructions run by all CPUs, or 0 without -icount. */
  uint64_t (*instructions)(void* ctx);
  /*
   * During an access: stores its program counter, then its callers' return
   * addresses, and returns how many. Otherwise returns 0.
   */
  unsigned (*backtrace)(void* ctx, uint64_t* pcs, unsigned max);
  /* During an access: true if it provably came through a posted mapping. */
  bool (*posted)(void* ctx, uint64_t phys);
  /* Ends the machine soon after the current callback returns. */
  void (*power_off)(void* ctx);
};

struct model_bridge_model {
  void* ctx;
  /* Addresses are guest physical. Returning false raises a bus error. */
  bool (*read)(void* ctx, uint64_t phys, unsigned size, uint64_t* value);
  bool (*write)(void* ctx, uint64_t phys, unsigned size, uint64_t value);
  void (*timer)(void* ctx);
};

/* The library's one export. *host outlives the model. */
bool model_bridge_create(const struct model_bridge_host* host, const char* args,
                         struct model_bridge_model* model);

#ifdef __cplusplus
}
#endif

#endif
