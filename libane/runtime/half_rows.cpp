// SPDX-License-Identifier: MIT
#include "libane/runtime/half_rows.hpp"

#include <cstring>

#include "libane/isa/fp16.hpp"

// Wider vectors gain nothing on a copy, and narrower x86 ones have no fp16 conversion.
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3 | HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "libane/runtime/half_rows.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ane::runtime::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Where there is no instruction for it, Highway truncates and knows no infinity.
constexpr bool kConvertsExactly = HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128;
using Floats = hn::ScalableTag<float>;
using Halves = hn::Rebind<hwy::float16_t, Floats>;
using HalfBits = hn::Rebind<std::uint16_t, Floats>;

void narrow(const std::uint8_t* floats, std::uint8_t* halves, std::size_t count) {
  std::size_t i = 0;
  if constexpr (kConvertsExactly) {
    for (const std::size_t lanes = hn::Lanes(Floats()); i + lanes <= count; i += lanes) {
      const auto wide = hn::LoadU(Floats(), reinterpret_cast<const float*>(floats + 4 * i));
      hn::StoreU(hn::BitCast(HalfBits(), hn::DemoteTo(Halves(), wide)), HalfBits(),
                 reinterpret_cast<std::uint16_t*>(halves + 2 * i));
    }
  }
  for (; i < count; ++i) {
    float value = 0;
    std::memcpy(&value, floats + 4 * i, 4);
    const isa::Half half = isa::to_half(value);
    std::memcpy(halves + 2 * i, &half, 2);
  }
}

void widen(const std::uint8_t* halves, std::uint8_t* floats, std::size_t count) {
  std::size_t i = 0;
  if constexpr (kConvertsExactly) {
    for (const std::size_t lanes = hn::Lanes(Floats()); i + lanes <= count; i += lanes) {
      const auto bits =
          hn::LoadU(HalfBits(), reinterpret_cast<const std::uint16_t*>(halves + 2 * i));
      hn::StoreU(hn::PromoteTo(Floats(), hn::BitCast(Halves(), bits)), Floats(),
                 reinterpret_cast<float*>(floats + 4 * i));
    }
  }
  for (; i < count; ++i) {
    isa::Half half = 0;
    std::memcpy(&half, halves + 2 * i, 2);
    const float value = isa::to_float(half);
    std::memcpy(floats + 4 * i, &value, 4);
  }
}

}  // namespace ane::runtime::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ane::runtime {

HWY_EXPORT(narrow);
HWY_EXPORT(widen);

void narrow_row(const std::uint8_t* floats, std::uint8_t* halves, std::size_t count) {
  HWY_DYNAMIC_DISPATCH(narrow)(floats, halves, count);
}

void widen_row(const std::uint8_t* halves, std::uint8_t* floats, std::size_t count) {
  HWY_DYNAMIC_DISPATCH(widen)(halves, floats, count);
}

}  // namespace ane::runtime
#endif
