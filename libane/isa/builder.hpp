// SPDX-License-Identifier: MIT
#pragma once

#include <bitset>
#include <cstdint>
#include <optional>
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
};

// Makes tasks that each read DRAM and write DRAM, and fills the fields that only silicon cares
// about as Apple's compiler does. Throws Error(kInvalidArgument) for shapes that do not fit.
class TaskBuilder {
 public:
  explicit TaskBuilder(Generation generation = Generation::kH13) : generation_(generation) {}

  // The batch must be 1. Ragged channel counts and large kernels take several tasks.
  void convolution(const DramTensor& source, const DramTensor& result, const Convolution& layer);
  void copy(const DramTensor& source, const DramTensor& result, const Epilogue& epilogue = {});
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
  std::vector<std::uint8_t>& constants() { return constants_; }
  const std::vector<std::uint8_t>& constants() const { return constants_; }
  Stream stream() const;

 private:
  struct Range {
    unsigned slot;
    std::uint64_t begin, end;
  };

  Task start_task(const DramTensor& source1, const DramTensor* source2, const DramTensor& result,
                  bool weights);
  void convolution_task(const DramTensor& source, const DramTensor& result,
                        const Convolution& layer, KernelLayout kernel, std::uint32_t first_output);
  void attach_buffers(Task& task, const std::vector<std::vector<std::uint8_t>>& buffers);
  void finish_task(Task task);

  Generation generation_;
  std::vector<Task> tasks_;
  std::vector<std::uint8_t> constants_;
  std::bitset<kSlotCount> written_slots_;
  std::vector<Range> reads_;  // of slots that tasks also write
};

}  // namespace ane::isa
