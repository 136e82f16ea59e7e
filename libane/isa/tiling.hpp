// SPDX-License-Identifier: MIT
#pragma once

#include <bit>
#include <cstdint>

#include "libane/isa/task.hpp"

namespace ane::isa {

constexpr std::uint32_t log2_up(std::uint32_t value) { return std::bit_width(value - 1); }

// Sets the work shape, the tile height and the L2 working buffers of a task that reads DRAM and
// writes DRAM. They leave the result alone, but wrong ones hang silicon, so these rules follow
// what Apple's compiler writes. Throws Error(kLimit) if not even one tile fits in L2.
void plan_tiles(Task& task);

}  // namespace ane::isa
