// SPDX-License-Identifier: MIT
#include "libane/isa/access.hpp"

#include <algorithm>
#include <utility>

#include "libane/isa/operand_fields.hpp"

namespace ane::isa {
namespace {

using enum Field;

Shape broadcast(Shape shape, std::uint32_t axes) {
  if (axes & kAlongW) shape.w = 1;
  if (axes & kAlongH) shape.h = 1;
  if (axes & kAlongC) shape.c = 1;
  return shape;
}

// Past any address, yet far from overflowing when an extent is added.
std::uint64_t base_of(const Task& task, Field low, Field high) {
  return std::uint64_t{std::min(task.get(high), 0xFFFFFFU)} << 32 | task.get(low);
}

DmaAccess tile_access(const Task& task, DmaChannel channel, const OperandFields& fields,
                      const Shape& shape, Field depth) {
  const auto steps = [](std::uint64_t extent) { return extent == 0 ? 0 : extent - 1; };
  const std::uint32_t format = task.get(fields.format);
  const std::uint64_t interleave = std::max(format >> 24 & 15, 1U);
  const std::uint64_t element = format == kFormatBytes ? 1 : 2;
  const std::uint64_t extent =
      steps(shape.n) * task.get(fields.group_stride) +
      steps(task.get(depth)) * task.get(fields.depth_stride) +
      steps(divide_up(shape.c, interleave)) * task.get(fields.channel_stride) +
      steps(shape.h) * task.get(fields.row_stride) +
      round_up(element * interleave * shape.w, kDmaAlignment);
  return {channel,
          0,
          task.get(fields.slot),
          task.get(fields.slot_enable) != 0,
          base_of(task, fields.base, fields.base_high),
          extent};
}

}  // namespace

Shape input_shape(const Task& task) {
  return {task.get(kGroupCount), task.get(kInChannels), task.get(kInHeight), task.get(kInWidth)};
}

Shape output_shape(const Task& task) {
  const std::uint32_t type = task.get(kCfgTaskType);
  Shape shape{task.get(kGroupCount), task.get(kOutChannels), 1, 1};
  if (type == kPeUnaryReduce || type == kPeBinaryReduce) return shape;
  shape.h = task.get(kOutHeight);
  shape.w = task.get(kOutWidth);
  return shape;
}

Shape source1_shape(const Task& task) {
  return broadcast(input_shape(task), task.get(kSrc1Broadcast));
}

Shape source2_shape(const Task& task) {
  Shape shape = broadcast(input_shape(task), task.get(kSrc2Broadcast));
  if (task.get(kCfgTaskType) == kPeGainOffset) shape = {shape.n, shape.c, 2, 1};
  if (task.get(kSrc2Transpose)) std::swap(shape.c, shape.w);
  return shape;
}

Shape result_shape(const Task& task) {
  Shape shape = output_shape(task);
  if (task.get(kCfgTransposeResult)) std::swap(shape.c, shape.w);
  return shape;
}

std::vector<DmaAccess> dma_accesses(const Task& task) {
  std::vector<DmaAccess> accesses;
  const std::uint32_t route = task.get(kL2Src1Type);
  if (task.get(kSrcEnable) && (route == kDmaAndL2 || route == kDmaOnly)) {
    accesses.push_back(
        tile_access(task, DmaChannel::kSource1, kSource1Fields, source1_shape(task), kInDepth));
  }
  if (task.get(kSrcEnable) && task.get(kL2Src2Dma)) {
    accesses.push_back(
        tile_access(task, DmaChannel::kSource2, kSource2Fields, source2_shape(task), kInDepth));
  }
  for (unsigned core = 0; core < kCoreCount; ++core) {
    if (!task.get(kCoreEnable, core)) continue;
    accesses.push_back({DmaChannel::kWeights, core, task.get(kWeightsSlot),
                        task.get(kWeightsSlotEnable) != 0,
                        base_of(task, kWeightsBase, kWeightsBaseHigh) + task.get(kCoreOffset, core),
                        task.get(kCoreSize, core)});
  }
  if (task.get(kDstEnable)) {
    accesses.push_back(
        tile_access(task, DmaChannel::kDestination, kResultFields, result_shape(task), kOutDepth));
  }
  return accesses;
}

}  // namespace ane::isa
