// SPDX-License-Identifier: MIT
#include "vm/model/hangs.hpp"

#include <algorithm>

namespace ane::vm {
namespace {

using isa::Field;

constexpr std::uint32_t kPePatch = 0x2c, kSourceConfig = 0x13800, kSourceFormat = 0x13838;
constexpr std::uint32_t kDestinationFormat = 0x17818, kResultConfig = 0x4830, kMacConfig = 0xc804;
constexpr std::uint32_t kSourceChannelStride = 0x480c;
constexpr std::uint32_t kBypass = 4, kTable = 2, kHalfPrecision = 2;

// Wide rows pass through L2 in strips. Apple's compilers have been seen to use strips of 32
// pixels; a task whose unit of work is narrower still gets the benefit of the doubt.
std::uint32_t narrowest_strip(const isa::Task& task) {
  const std::uint32_t unit = task.get(Field::kCfgTaskType) == 0
                                 ? 128U >> task.get(Field::kCfgShapeMax)
                                 : 1U << task.get(Field::kPePatchWidthLog2);
  return std::min(unit, 32U);
}

bool loads_weights(const isa::Task& task) {
  for (unsigned core = 0; core < isa::kCoreCount; ++core) {
    if (task.get(Field::kCoreEnable, core) != 0) return true;
  }
  return false;
}

std::string_view source_dma_hang(const isa::Task& task) {
  if (task.get_register(kSourceConfig) == 0) return "the source DMA config is 0";
  if (task.get_register(kSourceFormat) == 0) return "the source format is 0";
  const bool one_column = (task.get(Field::kSrc1Broadcast) & 1) != 0;
  const std::uint32_t element = task.get(Field::kSrc1Element) == kHalfPrecision ? 2 : 1;
  const std::uint32_t row = one_column ? 1 : task.get(Field::kInWidth);
  if (task.get_register(kSourceChannelStride) < element * std::min(row, narrowest_strip(task))) {
    return "the source's channel stride in L2 is shorter than a row";
  }
  return {};
}

std::string_view core_hang(const isa::Task& task) {
  if (task.get_register(kMacConfig) == 0) return "the cores' config is 0";
  if (task.get_register(kPePatch) != 0) return "a task for the cores has a planar-engine patch";
  if (task.get(Field::kNeOperation) == kBypass &&
      task.get(Field::kOutChannels) > task.get(Field::kInChannels)) {
    return "a bypass has more output channels than input channels";
  }
  if (task.get(Field::kNeActivation) == kTable && !loads_weights(task)) {
    return "the activation table was not loaded";
  }
  return {};
}

}  // namespace

std::string_view known_hang(const isa::Task& task) {
  static constexpr std::pair<std::uint32_t, std::string_view> kNeverZero[] = {
      {0x04, "the input depth is 0"},        {0x18, "the output depth is 0"},
      {0x1c, "the convolution config is 0"}, {0x24, "the group config is 0"},
      {0x28, "the tile height is 0"},        {kResultConfig, "the result config is 0"}};
  for (const auto& [address, reason] : kNeverZero) {
    if (task.get_register(address) == 0) return reason;
  }
  if (task.get(Field::kDstEnable) != 0 && task.get_register(kDestinationFormat) == 0) {
    return "the destination format is 0";
  }
  const std::uint32_t source_type = task.get(Field::kL2Src1Type);
  if (source_type == 1 || source_type == 2) {
    if (const std::string_view reason = source_dma_hang(task); !reason.empty()) return reason;
  }
  if (task.get(Field::kCfgTaskType) == 0) return core_hang(task);
  if (task.get(Field::kCfgTaskInfo) != 0 && task.get_register(kPePatch) == 0) {
    return "a task for the cores has a planar-engine task type";
  }
  return {};
}

}  // namespace ane::vm
