// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <string>

// The task manager and its queues, as offsets in the engine's window. The driver has its own
// list on purpose: one slip must not pass on both sides.
namespace ane::vm::tm {

enum Register : std::uint32_t {
  kLaunchAddress = 0x20000,
  kLaunchInfo = 0x20004,
  kDoorbell = 0x20008,
  kEnable = 0x2000c,
  kEvents0 = 0x20014,  // a count, then the four words of the first entry
  kEvents1 = 0x20028,
  kEventsEnd = 0x2003c,
  kCommitted = 0x20044,
  kStatus = 0x20054,
  kDiag1 = 0x20058,
  kDiag2 = 0x2005c,
  kDiag3 = 0x20060,
  kIrqConfig1 = 0x20068,
  kIrqAck = 0x2006c,
  kIrqConfig2 = 0x20070,
  kAbort = 0x200f4,
  kQueues = 0x21000,
};

enum QueueRegister : std::uint32_t {
  kActive = 0x000,
  kHardwareStatus = 0x004,
  kPending = 0x00c,
  kPriority = 0x010,
  kVacant = 0x014,
  kInfo = 0x01c,
  kBasesA = 0x020,
  kNetworkA = 0x0a0,
  kSizeA = 0x0a4,
  kAddressA = 0x0a8,
  kBasesB = 0x0ac,
  kNetworkB = 0x12c,
  kSizeB = 0x130,
  kAddressB = 0x134,
};

inline constexpr std::uint32_t kWindowSize = 0x24000;
inline constexpr std::uint32_t kQueueCount = 8, kQueueSize = 0x148;
inline constexpr std::uint32_t kQueuesEnd = kQueues + kQueueCount * kQueueSize;

constexpr std::uint32_t queue_register(std::uint32_t queue, std::uint32_t offset) {
  return kQueues + queue * kQueueSize + offset;
}

enum class Kind { kUnknown, kReadOnly, kWritable };

Kind kind_of(std::uint32_t offset);
std::string name_of(std::uint32_t offset);

}  // namespace ane::vm::tm
