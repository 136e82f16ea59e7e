// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <vector>

#include "libane/isa/task.hpp"

namespace ane::isa {

enum class DmaChannel { kSource1, kSource2, kDestination, kWeights };

// A range of DRAM that a task's registers say it touches, whole 64-byte lines included.
struct DmaAccess {
  DmaChannel channel;
  unsigned core;  // for kWeights
  unsigned slot;
  bool slot_enabled;  // if not, the engine probably takes `base` as an absolute address
  std::uint64_t base;
  std::uint64_t extent;

  bool is_write() const { return channel == DmaChannel::kDestination; }
  std::uint64_t end() const { return base + extent; }
};

// The active accesses. This never refuses a task: for an unknown mode it gives what the address
// registers state, which may be less than silicon touches.
std::vector<DmaAccess> dma_accesses(const Task& task);

}  // namespace ane::isa
