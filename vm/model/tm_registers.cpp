// SPDX-License-Identifier: MIT
#include "vm/model/tm_registers.hpp"

#include <fmt/core.h>

#include <span>

namespace ane::vm::tm {
namespace {

struct Row {
  std::uint32_t offset;
  const char* name;
  Kind kind = Kind::kWritable;
  std::uint32_t count = 1;
};

constexpr Kind kReadOnly = Kind::kReadOnly;

constexpr Row kManagerRows[] = {
    {kLaunchAddress, "LAUNCH_ADDR"},
    {kLaunchInfo, "LAUNCH_INFO"},
    {kDoorbell, "DOORBELL"},
    {kEnable, "ENABLE"},
    {kEvents0, "EV0_COUNT", kReadOnly},
    {kEvents0 + 4, "EV0_INFO", kReadOnly},
    {kEvents0 + 8, "EV0_WORD1", kReadOnly},
    {kEvents0 + 12, "EV0_TIME", kReadOnly},
    {kEvents0 + 16, "EV0_WORD3", kReadOnly},
    {kEvents1, "EV1_COUNT", kReadOnly},
    {kEvents1 + 4, "EV1_INFO", kReadOnly},
    {kEvents1 + 8, "EV1_WORD1", kReadOnly},
    {kEvents1 + 12, "EV1_TIME", kReadOnly},
    {kEvents1 + 16, "EV1_WORD3", kReadOnly},
    {kCommitted, "COMMITTED", kReadOnly},
    {kStatus, "STATUS", kReadOnly},
    {kDiag1, "DIAG1", kReadOnly},
    {kDiag2, "DIAG2", kReadOnly},
    {kDiag3, "DIAG3", kReadOnly},
    {kIrqConfig1, "IRQ_CFG1"},
    {kIrqAck, "IRQ_ACK"},
    {kIrqConfig2, "IRQ_CFG2"},
    {kAbort, "ABORT"},
};

constexpr Row kQueueRows[] = {
    {kActive, "ACTIVE"},
    {kHardwareStatus, "HW_STATUS", kReadOnly},
    {kPending, "PENDING", kReadOnly},
    {kPriority, "PRIORITY"},
    {kVacant, "VACANT", kReadOnly},
    {kInfo, "INFO", kReadOnly},
    {kBasesA, "A_BAR", Kind::kWritable, 32},
    {kNetworkA, "A_NID"},
    {kSizeA, "A_SIZE"},
    {kAddressA, "A_ADDR"},
    {kBasesB, "B_BAR", Kind::kWritable, 32},
    {kNetworkB, "B_NID"},
    {kSizeB, "B_SIZE"},
    {kAddressB, "B_ADDR"},
};

struct Match {
  const Row* row = nullptr;
  std::uint32_t index = 0;
};

Match search(std::span<const Row> rows, std::uint32_t offset) {
  for (const Row& row : rows) {
    if (offset - row.offset < 4 * row.count) return {&row, (offset - row.offset) / 4};
  }
  return {};
}

Match find(std::uint32_t offset) {
  if (offset < kQueues || offset >= kQueuesEnd) return search(kManagerRows, offset);
  return search(kQueueRows, (offset - kQueues) % kQueueSize);
}

}  // namespace

Kind kind_of(std::uint32_t offset) {
  const Row* row = find(offset).row;
  return row != nullptr ? row->kind : Kind::kUnknown;
}

std::string name_of(std::uint32_t offset) {
  const auto [row, index] = find(offset);
  if (row == nullptr) return fmt::format("ENGINE+{:#x}", offset);
  if (offset < kQueues) return fmt::format("TM.{}", row->name);
  const std::string name = fmt::format("TQ{}.{}", (offset - kQueues) / kQueueSize, row->name);
  return row->count == 1 ? name : fmt::format("{}[{}]", name, index);
}

}  // namespace ane::vm::tm
