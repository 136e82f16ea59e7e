// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>

// Every named field of a task descriptor, of any generation: X(enumerator, name).
// Where each one lies is in registers_h13.cpp and registers_h14.cpp.
#define ANE_FIELDS(X)                                 \
  /* Header */                                        \
  X(kTaskId, "task.id")                               \
  X(kTaskNetworkId, "task.network_id")                \
  X(kTaskNotFirst, "task.not_first")                  \
  X(kTaskLast, "task.last")                           \
  X(kTaskWords, "task.words")                         \
  X(kTaskTimeEstimate, "task.time_estimate")          \
  X(kTaskNextWords, "task.next_words")                \
  X(kTaskEvents, "task.events")                       \
  X(kTaskExceptions, "task.exceptions")               \
  X(kTaskDebugEvents, "task.debug_events")            \
  X(kTaskDebugExceptions, "task.debug_exceptions")    \
  X(kTaskFlags, "task.flags")                         \
  X(kTaskNoAbort, "task.no_abort")                    \
  X(kTaskSkip, "task.skip")                           \
  X(kTaskSwitching, "task.switching")                 \
  X(kTaskNextPriority, "task.next_priority")          \
  X(kTaskLongHeader, "task.long_header")              \
  X(kTaskReadsDram, "task.reads_dram")                \
  X(kTaskWritesDram, "task.writes_dram")              \
  X(kTaskQueueDisable, "task.queue_disable")          \
  X(kTaskNextOffset, "task.next_offset")              \
  X(kTaskHeaderKind, "task.header_kind")              \
  X(kTaskNextSlot, "task.next_slot")                  \
  X(kTaskNextSlotEnable, "task.next_slot_enable")     \
  X(kTaskPoweredCores, "task.powered_cores")          \
  X(kTaskExtraSlots, "task.extra_slots")              \
  X(kTaskWaitFor, "task.wait_for")                    \
  /* Slots */                                         \
  X(kSrc1Slot, "src1.slot")                           \
  X(kSrc1SlotEnable, "src1.slot_enable")              \
  X(kSrc2Slot, "src2.slot")                           \
  X(kSrc2SlotEnable, "src2.slot_enable")              \
  X(kDstSlot, "dst.slot")                             \
  X(kDstSlotEnable, "dst.slot_enable")                \
  X(kWeightsSlot, "weights.slot")                     \
  X(kWeightsSlotEnable, "weights.slot_enable")        \
  /* Common block */                                  \
  X(kInWidth, "in.width")                             \
  X(kInHeight, "in.height")                           \
  X(kInDepth, "in.depth")                             \
  X(kSrc1Element, "src1.element")                     \
  X(kSrc2Element, "src2.element")                     \
  X(kDstElement, "dst.element")                       \
  X(kInChannels, "in.channels")                       \
  X(kOutChannels, "out.channels")                     \
  X(kOutWidth, "out.width")                           \
  X(kOutHeight, "out.height")                         \
  X(kOutDepth, "out.depth")                           \
  X(kConvLanesLog2, "conv.lanes_log2")                \
  X(kConvKernelWidth, "conv.kernel_width")            \
  X(kConvKernelHeight, "conv.kernel_height")          \
  X(kConvStrideX, "conv.stride_x")                    \
  X(kConvStrideY, "conv.stride_y")                    \
  X(kConvPadX, "conv.pad_x")                          \
  X(kConvPadY, "conv.pad_y")                          \
  X(kConvOutputsX, "conv.outputs_x")                  \
  X(kConvOutputsY, "conv.outputs_y")                  \
  X(kConvDepthConfig, "conv.depth_config")            \
  X(kGroupCount, "group.count")                       \
  X(kGroupUnicast, "group.unicast")                   \
  X(kGroupElementMultiply, "group.element_multiply")  \
  X(kGroupUnicastChannels, "group.unicast_channels")  \
  X(kTileHeight, "tile.height")                       \
  X(kPePatchWidthLog2, "pe.patch_width_log2")         \
  X(kPePatchHeightLog2, "pe.patch_height_log2")       \
  X(kSrc1Broadcast, "src1.broadcast")                 \
  X(kSrc2Broadcast, "src2.broadcast")                 \
  X(kSrc1Transpose, "src1.transpose")                 \
  X(kSrc2Transpose, "src2.transpose")                 \
  X(kDstTranspose, "dst.transpose")                   \
  X(kCfgDmaSources, "cfg.dma_sources")                \
  X(kCfgSmallSource, "cfg.small_source")              \
  X(kCfgTaskType, "cfg.task_type")                    \
  X(kCfgShapePreferred, "cfg.shape_preferred")        \
  X(kCfgShapeMin, "cfg.shape_min")                    \
  X(kCfgShapeMax, "cfg.shape_max")                    \
  X(kCfgCoresLog2, "cfg.cores_log2")                  \
  X(kCfgSwitchIn, "cfg.switch_in")                    \
  X(kCfgSwitchOut, "cfg.switch_out")                  \
  X(kCfgTransposeResult, "cfg.transpose_result")      \
  X(kCfgTaskInfo, "cfg.task_info")                    \
  X(kCfgPowerCategory, "cfg.power_category")          \
  /* Tile DMA */                                      \
  X(kSrcEnable, "src.enable")                         \
  X(kSrc1Hints, "src1.hints")                         \
  X(kSrc2Hints, "src2.hints")                         \
  X(kSrc1CacheHints, "src1.cache_hints")              \
  X(kSrc2CacheHints, "src2.cache_hints")              \
  X(kDstEnable, "dst.enable")                         \
  X(kDstHints, "dst.hints")                           \
  X(kSrc1Base, "src1.base")                           \
  X(kSrc1BaseHigh, "src1.base_high")                  \
  X(kSrc1RowStride, "src1.row_stride")                \
  X(kSrc1ChannelStride, "src1.channel_stride")        \
  X(kSrc1DepthStride, "src1.depth_stride")            \
  X(kSrc1GroupStride, "src1.group_stride")            \
  X(kSrc1Format, "src1.format")                       \
  X(kSrc2Base, "src2.base")                           \
  X(kSrc2BaseHigh, "src2.base_high")                  \
  X(kSrc2RowStride, "src2.row_stride")                \
  X(kSrc2ChannelStride, "src2.channel_stride")        \
  X(kSrc2DepthStride, "src2.depth_stride")            \
  X(kSrc2GroupStride, "src2.group_stride")            \
  X(kSrc2Format, "src2.format")                       \
  X(kDstBase, "dst.base")                             \
  X(kDstBaseHigh, "dst.base_high")                    \
  X(kDstRowStride, "dst.row_stride")                  \
  X(kDstChannelStride, "dst.channel_stride")          \
  X(kDstDepthStride, "dst.depth_stride")              \
  X(kDstGroupStride, "dst.group_stride")              \
  X(kDstFormat, "dst.format")                         \
  X(kSrcHint, "src.hint")                             \
  X(kSrcPixelOffset, "src.pixel_offset")              \
  X(kDstSpare, "dst.spare")                           \
  /* L2 */                                            \
  X(kSrc1Relu, "src1.relu")                           \
  X(kL2PaddingMode, "l2.padding_mode")                \
  X(kSrc2Relu, "src2.relu")                           \
  X(kL2Src1Type, "l2.src1_type")                      \
  X(kL2SrcHints, "l2.src_hints")                      \
  X(kL2Src2Dma, "l2.src2_dma")                        \
  X(kL2DstType, "l2.dst_type")                        \
  X(kL2DstHints, "l2.dst_hints")                      \
  X(kL2Src1Base, "l2.src1_base")                      \
  X(kL2Src1ChannelStride, "l2.src1_channel_stride")   \
  X(kL2Src1RowStride, "l2.src1_row_stride")           \
  X(kL2Src1DepthStride, "l2.src1_depth_stride")       \
  X(kL2Src1GroupStride, "l2.src1_group_stride")       \
  X(kL2Src2Base, "l2.src2_base")                      \
  X(kL2Src2ChannelStride, "l2.src2_channel_stride")   \
  X(kL2Src2RowStride, "l2.src2_row_stride")           \
  X(kL2Src2DepthStride, "l2.src2_depth_stride")       \
  X(kL2Src2GroupStride, "l2.src2_group_stride")       \
  X(kL2DstBase, "l2.dst_base")                        \
  X(kL2DstChannelStride, "l2.dst_channel_stride")     \
  X(kL2DstRowStride, "l2.dst_row_stride")             \
  X(kL2DstDepthStride, "l2.dst_depth_stride")         \
  X(kL2DstGroupStride, "l2.dst_group_stride")         \
  X(kL2Wrap, "l2.wrap")                               \
  /* Planar engine */                                 \
  X(kPeReduction, "pe.reduction")                     \
  X(kPeOperation, "pe.operation")                     \
  X(kPeRelu, "pe.relu")                               \
  X(kPeCondition, "pe.condition")                     \
  X(kPeFinish, "pe.finish")                           \
  X(kPeNegateA, "pe.negate_a")                        \
  X(kPeNegateB, "pe.negate_b")                        \
  X(kPeUsesSrc2, "pe.uses_src2")                      \
  X(kPeBias, "pe.bias")                               \
  X(kPeScale, "pe.scale")                             \
  X(kPeEpsilon, "pe.epsilon")                         \
  X(kPePrescale, "pe.prescale")                       \
  X(kPeFinal, "pe.final")                             \
  X(kPeZeroPoints, "pe.zero_points")                  \
  /* Neural engine cores */                           \
  X(kWeightsFormat, "weights.format")                 \
  X(kWeightsPalette, "weights.palette")               \
  X(kWeightsPaletteBits, "weights.palette_bits")      \
  X(kWeightsSparse, "weights.sparse")                 \
  X(kWeightsGroupReuse, "weights.group_reuse")        \
  X(kWeightsRunTime, "weights.run_time")              \
  X(kNeOperation, "ne.operation")                     \
  X(kNeUnityKernel, "ne.unity_kernel")                \
  X(kNeChannelBias, "ne.channel_bias")                \
  X(kNeMatrixBias, "ne.matrix_bias")                  \
  X(kNeBinaryPoint, "ne.binary_point")                \
  X(kNeChannelScale, "ne.channel_scale")              \
  X(kNeActivation, "ne.activation")                   \
  X(kNeNormal, "ne.normal")                           \
  X(kNeVectorBias, "ne.vector_bias")                  \
  X(kNeBias, "ne.bias")                               \
  X(kNeBiasShift, "ne.bias_shift")                    \
  X(kNeScale, "ne.scale")                             \
  X(kNeScaleShift, "ne.scale_shift")                  \
  /* Kernel DMA */                                    \
  X(kWeightsDmaGroupReuse, "weights.dma_group_reuse") \
  X(kWeightsDmaSparse, "weights.dma_sparse")          \
  X(kWeightsDmaEnable, "weights.dma_enable")          \
  X(kWeightsDmaHints, "weights.dma_hints")            \
  X(kWeightsBase, "weights.base")                     \
  X(kWeightsBaseHigh, "weights.base_high")            \
  X(kCoreEnable, "core.enable")                       \
  X(kCoreHints, "core.hints")                         \
  X(kCoreOffset, "core.offset")                       \
  X(kCoreSize, "core.size")                           \
  X(kSideEnable, "side.enable")                       \
  X(kSideHints, "side.hints")                         \
  X(kSideOffset, "side.offset")                       \
  X(kSideSize, "side.size")                           \
  X(kSideWord, "side.word")

namespace ane::isa {

enum class Field : std::uint16_t {
#define ANE_FIELD_ENUMERATOR(enumerator, name) enumerator,
  ANE_FIELDS(ANE_FIELD_ENUMERATOR)
#undef ANE_FIELD_ENUMERATOR
};

}  // namespace ane::isa
