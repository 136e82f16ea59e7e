// SPDX-License-Identifier: MIT
#include "libane/isa/envelope.hpp"

#include <algorithm>

namespace ane::isa {
namespace {

class Survey {
 public:
  Survey(Generation generation, const Operation& operation)
      : h14_(generation == Generation::kH14), operation_(operation) {}

  std::vector<std::string> run() {
    note(repeats(operation_.source1) || (operation_.source2 && repeats(*operation_.source2)),
         "a source with a stride of 0");
    if (const auto* unit = std::get_if<NeOperation>(&operation_.unit)) {
      cores(*unit);
    } else {
      planar(std::get<PeOperation>(operation_.unit));
    }
    return std::move(found_);
  }

 private:
  void note(bool departs, const char* how) {
    if (departs) found_.emplace_back(how);
  }

  static bool repeats(const Operand& operand) {
    if (!operand.dram) return false;
    return (operand.shape.n > 1 && operand.dram->group_stride == 0) ||
           (operand.shape.c > 1 && operand.dram->channel_stride == 0) ||
           (operand.shape.h > 1 && operand.dram->row_stride == 0);
  }

  void cores(const NeOperation& unit) {
    const Shape& output = operation_.output;
    const std::uint32_t width = output.w;
    note((width > 16 && width <= 24) || (width > 32 && width <= 56) || (width > 64 && width < 128),
         "a width whose work shape has no sample");
    note(unit.bias != 0 && unit.scale != kHalfOne, "both a bias and a scale");
    note(operation_.result.transposed && (output.h > 1 || output.n > 1),
         "a transposition of several rows");
    if (unit.kind == NeOperation::Kind::kConvolution) return convolution(unit);
    note(unit.kind == NeOperation::Kind::kChannelMax && output.n > 1,
         "a maximum in several groups");
    note(h14_ && unit.kernel.table, "a table without weights on H14");
    note(h14_ && (unit.kind == NeOperation::Kind::kChannelMax || operation_.result.transposed),
         "a maximum or a transposing copy to DRAM on H14");
  }

  void convolution(const NeOperation& unit) {
    const KernelLayout& kernel = unit.kernel;
    const Shape& output = operation_.output;
    const bool strided = kernel.stride_x > 1 || kernel.stride_y > 1;
    if (unit.run_time_weights) {
      note(kernel.lanes != 8 || kernel.outputs > kernel.cores * kernel.lanes,
           "run-time weights other than one bundle of 8 for each core");
      note(h14_, "run-time weights on H14");
      return;
    }
    note((output.h <= 8) != (output.w <= 8) && !(output.h == 1 && output.w >= 64),
         "a convolution with only one short side");
    note(kernel.outputs > 4 && kernel.outputs % kCoreCount != 0, "5 to 15 output channels");
    note((kernel.width > 1 || strided) && operation_.input.w > 64,
         "a wide or strided kernel on rows of more than 64");
    note(kernel.outputs_x == 1 &&
             (kernel.height != kernel.width || kernel.height > 3 || kernel.height == 2),
         "a kernel other than 1x1 or 3x3");
    note(kernel.stride_x != kernel.stride_y && kernel.outputs_x == 1, "unequal strides");
    note(kernel.groups > 1 && (strided || kernel.outputs != kCoreCount),
         "groups with a stride, or with other than 16 outputs");
    note(h14_ && (strided || unit.unicast || kernel.groups > 1),
         "a strided, grouped or depthwise convolution on H14");
  }

  void planar(const PeOperation& unit) {
    const Shape& input = operation_.input;
    note(input.w > 16 && input.w <= 128 && input.h > 1, "several rows of 17 to 128 in the PE");
    note(unit.bias != 0 && unit.scale != kHalfOne, "both a bias and a scale");
    note(h14_ && (unit.kind != PeOperation::Kind::kBinary || unit.reduction ||
                  operation_.source1.shape != input || operation_.source2->shape != input),
         "a PE task on H14 other than two whole operands");
  }

  bool h14_;
  const Operation& operation_;
  std::vector<std::string> found_;
};

}  // namespace

std::vector<std::string> departures_from_samples(Generation generation,
                                                 const Operation& operation) {
  return Survey(generation, operation).run();
}

}  // namespace ane::isa
