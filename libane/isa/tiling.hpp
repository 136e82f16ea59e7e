// SPDX-License-Identifier: MIT
#pragma once

#include <bit>
#include <cstdint>

#include "libane/isa/operation.hpp"

namespace ane::isa {

constexpr std::uint32_t log2_up(std::uint32_t value) { return std::bit_width(value - 1); }

// Apple's compiler goes no further in height or width, and we keep channels to it too.
inline constexpr std::uint32_t kMaxExtent = 16384;
inline constexpr std::uint32_t kMaxGroups = 8191;
inline constexpr std::uint64_t kCoreMemory = 65536;

// The most channels of one group that plan_tiles() can fit, in rows of this width.
std::uint32_t max_core_channels(std::uint64_t width, const KernelLayout& kernel = {});
std::uint32_t max_planar_channels(std::uint64_t width, unsigned sources);
// The same for the width of a transposing copy; a multiple of 32 for up to 4096 channels.
std::uint32_t max_transposed_width(std::uint64_t channels);

// Sets the work shape, the tile height and the L2 working buffers of a task that reads DRAM and
// writes DRAM. They leave the result alone, but wrong ones hang silicon, so these rules follow
// what Apple's compiler writes. Throws Error(kLimit) if not even one tile fits in L2.
void plan_tiles(Task& task);

}  // namespace ane::isa
