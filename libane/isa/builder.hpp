// SPDX-License-Identifier: MIT
#pragma once

#include <bitset>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "libane/isa/operation.hpp"
#include "libane/isa/stream.hpp"

namespace ane::isa {

// An fp16 tensor in a slot. The offset and the strides are multiples of 64.
struct DramTensor {
  DramTensor(unsigned slot, const Shape& shape, std::uint64_t offset = 0)
      : slot(slot), shape(shape), offset(offset), strides(standard_strides(shape)) {}

  // Just past the tensor's last line, which is where another may start.
  std::uint64_t end() const;
  DramTensor channels(std::uint32_t first, std::uint32_t count) const;

  unsigned slot;
  Shape shape;
  std::uint64_t offset;
  Strides strides;
  // 8 puts that many channels in each pixel, and strides.c then steps between such bundles.
  std::uint32_t interleave = 1;
};

// What follows a copy or a convolution: activation((x + bias) * scale).
struct Epilogue {
  Activation activation = Activation::kNone;
  ActivationTable table{};
  float bias = 0;
  float scale = 1;
};

// The padding on the right and at the bottom follows from the shape of the result.
struct Convolution {
  std::uint32_t kernel_height = 1, kernel_width = 1;
  std::uint32_t stride = 1;
  std::uint32_t pad_top = 0, pad_left = 0;
  std::uint32_t groups = 1;
  std::vector<Half> weights{};  // [output channel][input channel of its group][ky][kx]
  std::vector<Half> bias{};     // empty, or one for each output channel
  Epilogue epilogue{};
  std::uint32_t stride_x = 0;  // if it differs from `stride`
  bool sparse = false;         // leave out the zeros where the generation can; implied by a stride
};

struct ConvolutionPass {
  DramTensor source, result;
};

// Weights that an earlier task wrote to scratch: a buffer for each core, in the dense layout.
struct RunTimeWeights {
  std::uint64_t offset, core_stride;
  std::uint32_t lanes;
};

// Makes tasks that each read DRAM and write DRAM, and fills the fields that only silicon cares
// about as Apple's compiler does. Throws Error(kInvalidArgument) for shapes that do not fit.
class TaskBuilder {
 public:
  explicit TaskBuilder(Generation generation = Generation::kH13) : generation_(generation) {}

  // The batch must be 1. Ragged channel counts and large kernels take several tasks.
  void convolution(const DramTensor& source, const DramTensor& result, const Convolution& layer);
  void copy(const DramTensor& source, const DramTensor& result, const Epilogue& epilogue = {});
  // The same layer on several tensors, which share one copy of its weights.
  void convolution(std::span<const ConvolutionPass> passes, const Convolution& layer);
  // A 1x1 convolution. The epilogue may have no table.
  void product(const DramTensor& source, const DramTensor& result, const RunTimeWeights& weights,
               const Epilogue& epilogue = {});
  // A copy that swaps C and W.
  void transpose(const DramTensor& source, const DramTensor& result, const Epilogue& epilogue = {});
  // Into N x 1 x H x W.
  void channel_max(const DramTensor& source, const DramTensor& result);
  // Any PE task. With gain and offset, `b` is N x C x 2 x 1 or N x 1 x 2 x 1.
  void planar(const PeOperation& operation, const DramTensor& a, const DramTensor* b,
              const DramTensor& result, bool relu_b = false);
  // An operand with an extent of 1 in C, H or W is broadcast along it.
  void elementwise(Elementwise operation, const DramTensor& a, const DramTensor& b,
                   const DramTensor& result);
  // Over H and W, times `scale`, into N x C x 1 x 1.
  void reduce(Reduction reduction, const DramTensor& source, const DramTensor& result,
              float scale = 1);
  void global_mean(const DramTensor& source, const DramTensor& result);

  Generation generation() const { return generation_; }
  // Open to editing, for the modes that have no method here.
  std::vector<Task>& tasks() { return tasks_; }
  std::size_t task_count() const { return tasks_.size(); }
  std::vector<std::uint8_t>& constants() { return constants_; }
  const std::vector<std::uint8_t>& constants() const { return constants_; }
  Stream stream() const;

 private:
  Task start_task(const DramTensor& source1, const DramTensor* source2, const DramTensor& result,
                  bool weights);
  Task start_bypass(const DramTensor& source, const DramTensor& result, const Shape& output,
                    std::uint32_t cores, const Epilogue& epilogue);
  void convolution_task(const DramTensor& source, const DramTensor& result,
                        const Convolution& layer, const KernelLayout& kernel,
                        std::span<const CoreBuffer> buffers);
  std::vector<CoreBuffer> store_buffers(const std::vector<std::vector<std::uint8_t>>& buffers);
  void note_read(unsigned slot, std::uint64_t begin, std::uint64_t end);
  bool was_read(const DramTensor& tensor) const;
  void finish_task(Task task);

  Generation generation_;
  std::vector<Task> tasks_;
  std::vector<std::uint8_t> constants_;
  std::bitset<kSlotCount> written_slots_;
  // Disjoint ranges, from start to end, of the slots that tasks also write.
  std::array<std::map<std::uint64_t, std::uint64_t>, kSlotCount> reads_;
};

}  // namespace ane::isa
