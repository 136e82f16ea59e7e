// SPDX-License-Identifier: MIT
#pragma once

#include "libane/isa/task.hpp"

// The two sources and the result are described by the same kinds of field.
namespace ane::isa {

struct OperandFields {
  Field slot, slot_enable, element, format;
  Field base, base_high, row_stride, channel_stride, depth_stride, group_stride;
  Field l2_base, l2_row_stride, l2_channel_stride, l2_depth_stride, l2_group_stride;
};

#define ANE_OPERAND_FIELDS(Name)                                                               \
  {                                                                                            \
    Field::k##Name##Slot, Field::k##Name##SlotEnable, Field::k##Name##Element,                 \
        Field::k##Name##Format, Field::k##Name##Base, Field::k##Name##BaseHigh,                \
        Field::k##Name##RowStride, Field::k##Name##ChannelStride, Field::k##Name##DepthStride, \
        Field::k##Name##GroupStride, Field::kL2##Name##Base, Field::kL2##Name##RowStride,      \
        Field::kL2##Name##ChannelStride, Field::kL2##Name##DepthStride,                        \
        Field::kL2##Name##GroupStride                                                          \
  }
inline constexpr OperandFields kSource1Fields = ANE_OPERAND_FIELDS(Src1);
inline constexpr OperandFields kSource2Fields = ANE_OPERAND_FIELDS(Src2);
inline constexpr OperandFields kResultFields = ANE_OPERAND_FIELDS(Dst);
#undef ANE_OPERAND_FIELDS

// Values of cfg.task_type.
enum TaskType : std::uint32_t {
  kNeTask = 0,
  kPeUnary = 2,
  kPeBinary = 3,
  kPeGainOffset = 4,
  kPeUnaryReduce = 5,
  kPeBinaryReduce = 6,
};

// Values of l2.src1_type and l2.dst_type.
enum Route : std::uint32_t { kInL2 = 0, kDmaAndL2 = 1, kDmaOnly = 2, kChained = 3 };

// Values of ne.operation.
enum NeMode : std::uint32_t { kNeConvolution = 0, kNeMaximum = 3, kNeBypass = 4 };

// Bits of src1.broadcast and src2.broadcast.
enum BroadcastAxis : std::uint32_t { kAlongW = 1, kAlongH = 2, kAlongC = 8 };

// Values of the element and format fields.
inline constexpr std::uint32_t kElementByte = 0;
inline constexpr std::uint32_t kElementHalf = 2;
inline constexpr std::uint32_t kFormatPlanar = 0x01002031;
inline constexpr std::uint32_t kFormatPlanarSource2 = 0x00002030;  // on H13
inline constexpr std::uint32_t kFormatInterleaved = 0x08002031;
inline constexpr std::uint32_t kFormatBytes = 0x01000000;
inline constexpr std::uint32_t kFormatZeroPad = 0x00300000;  // results only

inline constexpr std::uint32_t kFlatDepthConfig = 0x2041;

// The extents that the registers state, unchecked. Those of operands are as stored.
Shape input_shape(const Task& task);
Shape output_shape(const Task& task);
Shape source1_shape(const Task& task);
Shape source2_shape(const Task& task);
Shape result_shape(const Task& task);

inline bool has_source2(const Task& task) {
  const std::uint32_t type = task.get(Field::kCfgTaskType);
  return type == kPeBinary || type == kPeGainOffset || type == kPeBinaryReduce;
}

inline Route source2_route(const Task& task) {
  return task.get(Field::kL2Src2Dma) ? kDmaOnly : kInL2;
}

}  // namespace ane::isa
