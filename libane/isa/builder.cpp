// SPDX-License-Identifier: MIT
#include "libane/isa/builder.hpp"

#include <algorithm>

#include "libane/isa/access.hpp"
#include "libane/isa/error.hpp"
#include "libane/isa/operand_fields.hpp"
#include "libane/isa/tiling.hpp"
#include "libane/isa/weights.hpp"

namespace ane::isa {
namespace {

using enum Field;

constexpr std::uint64_t kCoreMemory = 65536;

void require(bool condition, const char* problem) {
  if (!condition) throw Error(ErrorCode::kInvalidArgument, problem);
}

void place(Task& task, const OperandFields& fields, const DramTensor& tensor,
           std::uint32_t format) {
  require(tensor.shape.elements() != 0, "a tensor must not be empty");
  require(tensor.strides.w == 2, "the elements of a row must be adjacent");
  task.set(fields.slot, tensor.slot)
      .set(fields.slot_enable, 1)
      .set(fields.element, kElementHalf)
      .set(fields.format, format)
      .set(fields.base, tensor.offset)
      .set(fields.row_stride, tensor.strides.h)
      .set(fields.channel_stride, tensor.strides.c)
      .set(fields.depth_stride, tensor.shape.n * tensor.strides.n)
      .set(fields.group_stride, tensor.strides.n);
}

void set_shapes(Task& task, const Shape& input, const Shape& output) {
  task.set(kGroupCount, input.n)
      .set(kInChannels, input.c)
      .set(kInHeight, input.h)
      .set(kInWidth, input.w)
      .set(kOutChannels, output.c)
      .set(kOutHeight, output.h)
      .set(kOutWidth, output.w);
}

void set_epilogue(Task& task, const Epilogue& epilogue) {
  task.set(kNeActivation, static_cast<std::uint32_t>(epilogue.activation))
      .set(kNeBias, to_half(epilogue.bias))
      .set(kNeScale, to_half(epilogue.scale));
}

// What an NE task and a PE task write to the other's registers as well as their own.
void set_unit(Task& task, TaskType type, std::uint32_t cores = 1) {
  const bool ne = type == kNeTask;
  const bool h13 = task.generation() == Generation::kH13;
  task.set(kCfgTaskType, type).set(kCfgTaskInfo, ne ? 0x100000 : 0);
  if (ne || h13) task.set_register_of(kWeightsFormat, ne ? 0x82 : 0x80).set(kNeNormal, 1);
  if (ne) {
    task.set(kNeBinaryPoint, 0x1C)
        .set(kCfgCoresLog2, log2_up(cores))
        .set(kTaskPoweredCores, log2_up(cores) + 1);
  } else {
    task.set(kPeScale, kHalfOne)
        .set(kPePrescale, kHalfOne)
        .set(kPeFinal, std::bit_cast<std::uint32_t>(1.0F));
  }
}

std::uint32_t cores_for(std::uint32_t channels) {
  return std::min(kCoreCount, std::bit_ceil(channels));
}

std::uint32_t lanes_for(const KernelLayout& kernel) {
  const std::uint32_t each = divide_up(kernel.outputs, kCoreCount);
  // Sparse blocks have been seen only with these counts.
  if (kernel.sparse) return each % 8 == 0 ? 8 : each % 4 == 0 ? 4 : 1;
  return std::min(std::bit_ceil(each), kernel.small_source ? 32U : 16U);
}

// The most output channels of a group that one task may have.
std::uint64_t outputs_per_task(const KernelLayout& kernel) {
  if (kernel.small_source) return round_up(kernel.outputs, kCoreCount);
  const std::uint64_t taps = kernel.inputs * round_up(kernel.height, kernel.stride_y) *
                             round_up(kernel.width, kernel.stride_x);
  const std::uint64_t dense = 2 * (taps + kernel.bias);
  const std::uint64_t each = kernel.sparse ? dense + divide_up(taps, 4) + 3 : dense;
  const std::uint64_t room = (kCoreMemory - kernel.table * kTableBytes) / kernel.groups;
  const std::uint64_t count = room / kDmaAlignment * kDmaAlignment / each;
  return kCoreCount * std::max<std::uint64_t>(count / 2 * 2, 1);
}

// Views 1 x (G * C) x H x W as G x C x H x W.
DramTensor grouped(DramTensor tensor, std::uint32_t groups) {
  tensor.shape.n = groups;
  tensor.shape.c /= groups;
  tensor.strides.n = tensor.shape.c * tensor.strides.c;
  return tensor;
}

std::uint32_t broadcast_axes(const Shape& operand, const Shape& result) {
  const auto axis = [](std::uint32_t extent, std::uint32_t full, std::uint32_t bit) {
    require(extent == full || extent == 1, "an operand's extent must be the result's, or 1");
    return extent == full ? 0 : bit;
  };
  require(operand.n == result.n, "the operands' batch must be the result's");
  return axis(operand.c, result.c, kAlongC) | axis(operand.h, result.h, kAlongH) |
         axis(operand.w, result.w, kAlongW);
}

}  // namespace

std::uint64_t DramTensor::end() const {
  return offset +
         round_up(Placement{0, strides.n, strides.c, strides.h}.extent(shape), kDmaAlignment);
}

DramTensor DramTensor::channels(std::uint32_t first, std::uint32_t count) const {
  require(first <= shape.c && count <= shape.c - first, "the tensor lacks those channels");
  DramTensor part = *this;
  part.offset += first * strides.c;
  part.shape.c = count;
  return part;
}

Task TaskBuilder::start_task(const DramTensor& source1, const DramTensor* source2,
                             const DramTensor& result, bool weights) {
  const bool h13 = generation_ == Generation::kH13;
  Task task = Task::blank(generation_, weights);
  place(task, kSource1Fields, source1, kFormatPlanar);
  if (source2 != nullptr) {
    place(task, kSource2Fields, *source2, h13 ? kFormatPlanarSource2 : kFormatPlanar);
  }
  place(task, kResultFields, result, kFormatPlanar | kFormatZeroPad);
  for (const Field field :
       {kInDepth, kOutDepth, kConvKernelWidth, kConvKernelHeight, kConvStrideX, kConvStrideY,
        kConvOutputsX, kConvOutputsY, kGroupUnicastChannels, kTileHeight}) {
    task.set(field, 1);
  }
  task.set(kCfgDmaSources, source2 != nullptr ? 3 : 1)
      .set_register_of(kL2Src1Type, 0x500172)
      .set(kL2Src2Dma, source2 != nullptr)
      .set_register_of(kL2DstType, 0x50017A);
  if (!h13) {
    task.set_register_of(kSrcEnable, 0xE21).set(kSrc1CacheHints, 0xCE);
    if (source2 != nullptr) task.set_register_of(kSrc2Hints, 0xE20).set(kSrc2CacheHints, 0xCE);
    task.set_register_of(kDstEnable, 0x01000E31);
    return task;
  }

  // Bit 18 of a DMA config makes it wait for the earlier tasks that touch its range.
  const auto produced = [&](const DramTensor& tensor) { return written_slots_[tensor.slot]; };
  const bool waits2 = source2 != nullptr && produced(*source2);
  const bool overwrites = std::any_of(reads_.begin(), reads_.end(), [&](const Range& read) {
    return read.slot == result.slot && read.begin < result.end() && result.offset < read.end;
  });
  task.set_register_of(kSrcEnable, produced(source1) ? 0x53901
                                   : waits2          ? 0x73881
                                                     : 0x33881)
      .set_register_of(kSrc2Hints, source2 == nullptr ? 0x8880
                                   : waits2           ? 0x13900
                                                      : 0x33880)
      .set_register_of(kDstEnable,
                       (result.slot == kScratchSlot ? 0x40003C1 : 0x40000C1) | overwrites << 18)
      .set(kSrcHint, 1)
      .set(kConvDepthConfig, kFlatDepthConfig)
      .set_register_of(kTaskSwitching, 0x30009800);
  for (unsigned core = 0; core < kCoreCount; ++core) {
    task.set_register_of(kCoreEnable, 0x80, core);
    if (weights) task.set(kCoreSize, kDmaAlignment, core);
  }
  for (unsigned side = 0; side < task.table().find(kSideEnable)->count; ++side) {
    task.set_register_of(kSideEnable, 0x80, side).set(kSideSize, kDmaAlignment, side);
  }
  return task;
}

void TaskBuilder::attach_buffers(Task& task,
                                 const std::vector<std::vector<std::uint8_t>>& buffers) {
  const bool h13 = generation_ == Generation::kH13;
  task.set(kWeightsSlot, kConstantSlot)
      .set(kWeightsSlotEnable, 1)
      .set_register_of(kWeightsDmaEnable, h13 ? 0x40 : 0x102C0)
      .set(kWeightsDmaSparse, task.get(kWeightsSparse));
  for (unsigned core = 0; core < buffers.size(); ++core) {
    constants_.resize(round_up(constants_.size(), kDmaAlignment));
    task.set_register_of(kCoreEnable, h13 ? 0x81 : 0x21, core)
        .set(kCoreOffset, constants_.size(), core)
        .set(kCoreSize, buffers[core].size(), core);
    constants_.insert(constants_.end(), buffers[core].begin(), buffers[core].end());
  }
}

void TaskBuilder::finish_task(Task task) {
  task.set_index(tasks_.size());
  try {
    interpret(task);
  } catch (const Error& error) {
    throw Error(ErrorCode::kInvalidArgument, error.what());
  }
  plan_tiles(task);
  std::uint64_t bytes = 0;
  for (const DmaAccess& access : dma_accesses(task)) {
    bytes += access.extent;
    if (access.is_write()) {
      written_slots_.set(access.slot);
    } else if (written_slots_[access.slot]) {
      reads_.push_back({access.slot, access.base, access.end()});
    }
  }
  // Microseconds at 34 GB/s.
  task.set(kTaskTimeEstimate, std::min<std::uint64_t>(bytes * 3 / 102400, 0xFFFF));
  tasks_.push_back(std::move(task));
}

void TaskBuilder::convolution(const DramTensor& source, const DramTensor& result,
                              const Convolution& layer) {
  require(source.shape.n == 1 && result.shape.n == 1, "a convolution's batch must be 1");
  require(source.shape.elements() != 0 && result.shape.elements() != 0,
          "a tensor must not be empty");
  require(layer.stride != 0 && layer.kernel_height != 0 && layer.kernel_width != 0,
          "the kernel's size and stride must be at least 1");
  require(
      layer.groups != 0 && source.shape.c % layer.groups == 0 && result.shape.c % layer.groups == 0,
      "the groups must divide both channel counts");
  const bool depthwise =
      layer.groups > 1 && layer.groups == source.shape.c && layer.groups == result.shape.c;
  KernelLayout kernel;
  kernel.groups = depthwise ? 1 : layer.groups;
  kernel.outputs = result.shape.c / kernel.groups;
  kernel.inputs = source.shape.c / layer.groups;
  kernel.height = layer.kernel_height;
  kernel.width = layer.kernel_width;
  kernel.stride_y = kernel.stride_x = layer.stride;
  kernel.bias = !layer.bias.empty();
  kernel.sparse = layer.stride > 1 && generation_ == Generation::kH13;
  kernel.small_source = result.shape.h <= 8 && result.shape.w <= 8;
  kernel.table = layer.epilogue.activation == Activation::kTable;
  require(layer.weights.size() == result.shape.c * kernel_row_size(kernel),
          "the number of weights does not fit the kernel and the channels");
  require(!kernel.bias || layer.bias.size() == result.shape.c,
          "there must be one bias for each output channel, or none");

  const DramTensor sources = grouped(source, kernel.groups);
  const DramTensor results = grouped(result, kernel.groups);
  const std::uint64_t most = outputs_per_task(kernel);
  for (std::uint32_t first = 0; first < results.shape.c; first += kernel.outputs) {
    kernel.outputs = std::min<std::uint64_t>(results.shape.c - first, most);
    if (kernel.outputs > kCoreCount) kernel.outputs -= kernel.outputs % kCoreCount;
    kernel.cores = cores_for(kernel.outputs);
    kernel.lanes = depthwise ? 1 : lanes_for(kernel);
    convolution_task(depthwise ? sources.channels(first, kernel.outputs) : sources,
                     results.channels(first, kernel.outputs), layer, kernel, first);
  }
}

void TaskBuilder::convolution_task(const DramTensor& source, const DramTensor& result,
                                   const Convolution& layer, KernelLayout kernel,
                                   std::uint32_t first_output) {
  Task task = start_task(source, nullptr, result, true);
  set_shapes(task, source.shape, result.shape);
  set_unit(task, kNeTask, kernel.cores);
  set_epilogue(task, layer.epilogue);
  task.set(kGroupUnicast, kernel.groups != layer.groups)
      .set(kConvKernelHeight, kernel.height)
      .set(kConvKernelWidth, kernel.width)
      .set(kConvStrideY, kernel.stride_y)
      .set(kConvStrideX, kernel.stride_x)
      .set(kConvPadY, layer.pad_top)
      .set(kConvPadX, layer.pad_left)
      .set(kConvLanesLog2, log2_up(kernel.lanes))
      .set(kCfgSmallSource, kernel.small_source)
      .set(kWeightsSparse, kernel.sparse)
      .set(kNeChannelBias, kernel.bias);

  // This task's channels of each group.
  const auto share = [&](const std::vector<Half>& all, std::uint64_t per_output) {
    std::vector<Half> part;
    for (std::size_t group = 0; group < all.size(); group += all.size() / kernel.groups) {
      const Half* first = &all[group + first_output * per_output];
      part.insert(part.end(), first, first + kernel.outputs * per_output);
    }
    return part;
  };
  attach_buffers(task, pack_weights(kernel, share(layer.weights, kernel_row_size(kernel)),
                                    share(layer.bias, 1), layer.epilogue.table));
  finish_task(std::move(task));
}

void TaskBuilder::copy(const DramTensor& source, const DramTensor& result,
                       const Epilogue& epilogue) {
  require(source.shape == result.shape, "a copy's source and result must have one shape");
  const bool table = epilogue.activation == Activation::kTable;
  Task task = start_task(source, nullptr, result, table);
  const std::uint32_t cores = cores_for(result.shape.c);
  set_shapes(task, source.shape, result.shape);
  set_unit(task, kNeTask, cores);
  set_epilogue(task, epilogue);
  task.set(kNeOperation, kNeBypass).set(kNeUnityKernel, 1).set(kGroupUnicast, 1);
  if (table) {
    const auto* entries = reinterpret_cast<const std::uint8_t*>(epilogue.table.data());
    std::vector<std::uint8_t> buffer(entries, entries + sizeof epilogue.table);
    buffer.resize(kTableBytes);
    attach_buffers(task, {cores, buffer});
  }
  finish_task(std::move(task));
}

void TaskBuilder::elementwise(Elementwise operation, const DramTensor& a, const DramTensor& b,
                              const DramTensor& result) {
  Task task = start_task(a, &b, result, false);
  set_shapes(task, result.shape, result.shape);
  set_unit(task, kPeBinary);
  task.set(kSrc1Broadcast, broadcast_axes(a.shape, result.shape))
      .set(kSrc2Broadcast, broadcast_axes(b.shape, result.shape))
      .set(kPeOperation, static_cast<std::uint32_t>(operation))
      .set(kPeUsesSrc2, 1);
  finish_task(std::move(task));
}

void TaskBuilder::reduce(Reduction reduction, const DramTensor& source, const DramTensor& result,
                         float scale) {
  require(result.shape == Shape{source.shape.n, source.shape.c, 1, 1},
          "a reduction's result must be N x C x 1 x 1");
  Task task = start_task(source, nullptr, result, false);
  set_shapes(task, source.shape, source.shape);
  set_unit(task, kPeUnaryReduce);
  task.set(kPeReduction, static_cast<std::uint32_t>(reduction))
      .set(kL2PaddingMode, reduction == Reduction::kMax)
      .set(kPeFinal, std::bit_cast<std::uint32_t>(scale));
  finish_task(std::move(task));
}

void TaskBuilder::global_mean(const DramTensor& source, const DramTensor& result) {
  reduce(Reduction::kSum, source, result,
         static_cast<float>(1 / (static_cast<double>(source.shape.h) * source.shape.w)));
}

Stream TaskBuilder::stream() const {
  const bool h13 = generation_ == Generation::kH13;
  std::vector<Task> tasks = tasks_;
  for (Task& task : tasks) {
    const bool first = &task == &tasks.front();
    const bool last = &task == &tasks.back();
    task.set(kTaskEvents, (h13 ? 0x400 : 0) | (first ? 0x08 : 0) | (last ? 0x22 : 0))
        .set(kTaskDebugEvents, 0xFFF800 | (first || last ? 0x68 : 0) | (h13 && last ? 0x02 : 0));
  }
  return encode_stream(std::move(tasks));
}

}  // namespace ane::isa
