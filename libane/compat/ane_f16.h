/* SPDX-License-Identifier: MIT */
/** @file IEEE 754 binary16 conversions, under the names that eiln's libane gives them. */
#ifndef ANE_COMPAT_ANE_F16_H
#define ANE_COMPAT_ANE_F16_H

#include <stdint.h>
#include <string.h>

static inline float ane_compute_f16_to_f32(uint16_t half) {
  const uint32_t magnitude = half & 0x7FFFU;
  uint32_t bits = (magnitude << 13) + ((magnitude >= 0x7C00U ? 224U : 112U) << 23);
  float value;
  if (magnitude < 0x400U) {
    value = (float)magnitude / 16777216.0F;
    memcpy(&bits, &value, sizeof bits);
  }
  bits |= (uint32_t)(half & 0x8000U) << 16;
  memcpy(&value, &bits, sizeof value);
  return value;
}

/** Rounds to nearest, with ties to even. */
static inline uint16_t ane_compute_f32_to_f16(float value) {
  uint32_t bits, sign, exponent, significand, dropped;
  memcpy(&bits, &value, sizeof bits);
  sign = bits >> 16 & 0x8000U;
  exponent = bits >> 23 & 0xFFU;
  if ((bits & 0x7FFFFFFFU) > 0x7F800000U) return (uint16_t)(sign | 0x7E00U);
  if (exponent > 142) return (uint16_t)(sign | 0x7C00U);
  if (exponent < 102) return (uint16_t)sign;
  significand = (bits & 0x7FFFFFU) | 0x800000U;
  dropped = exponent < 113 ? 126 - exponent : 13;
  significand += (1U << (dropped - 1)) - 1 + (significand >> dropped & 1);
  /* The leading bit, and any carry from rounding, add to the exponent. */
  return (uint16_t)(sign |
                    ((significand >> dropped) + (exponent < 113 ? 0 : (exponent - 113) << 10)));
}

#define ane_f16_to_f32(x) ane_compute_f16_to_f32(x)
#define ane_f32_to_f16(x) ane_compute_f32_to_f16(x)

static inline void ane_f16_to_f32_row(const uint16_t* from, float* to, uint64_t count) {
  uint64_t i;
  for (i = 0; i < count; i++) to[i] = ane_f16_to_f32(from[i]);
}

static inline void ane_f32_to_f16_row(const float* from, uint16_t* to, uint64_t count) {
  uint64_t i;
  for (i = 0; i < count; i++) to[i] = ane_f32_to_f16(from[i]);
}

#endif
