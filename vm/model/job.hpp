// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "libane/emulator/engine.hpp"
#include "vm/model/dma.hpp"

namespace ane::vm {

// Thrown when the engine would never finish the job.
struct Hang {
  std::string reason;
};

// The registers that a doorbell captures.
struct Launch {
  std::uint32_t address = 0, first_size = 0, task_count = 0;
  std::uint32_t queue = 0, network = 0;
  Bases bases{};
};

inline std::optional<Channel> broken_channel(const Injection& injection) {
  if (injection.kind == Injection::Kind::kReadFault) return Channel::kReads;
  if (injection.kind == Injection::Kind::kWriteFault) return Channel::kWrites;
  return std::nullopt;
}

// Follows the chain of descriptors. Throws Hang, or what `dma` does.
std::vector<isa::Task> fetch_tasks(const Launch& launch, Dma& dma);

// Throws Hang, Violation, or what `dma` does.
void run_tasks(const std::vector<isa::Task>& tasks, emulator::Engine& engine, Dma& dma,
               Controls::UnknownMode unknown_mode);

}  // namespace ane::vm
