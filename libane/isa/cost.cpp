// SPDX-License-Identifier: MIT
#include "libane/isa/cost.hpp"

#include <algorithm>
#include <initializer_list>

#include "libane/isa/access.hpp"

namespace ane::isa {
namespace {

using enum Field;

constexpr double kDirectCallUs = 40;
constexpr double kFirmwareCallUs = 290;
// The only fitted figure: lone layers take one more microsecond for this many bytes than the roofs
// allow. The largest of them moves 10 MiB, and the fit is not carried beyond that.
constexpr double kWarmUpBytesPerUs = 16.4e3;
constexpr double kWarmUpBytes = 10 << 20;

std::uint64_t product(std::initializer_list<std::uint64_t> factors) {
  double result = 1;
  for (const std::uint64_t factor : factors) result *= static_cast<double>(factor);
  return static_cast<std::uint64_t>(std::min(result, 0x1p53));
}

std::uint64_t operations(const Task& task) {
  const Shape input = input_shape(task), output = output_shape(task);
  if (task.get(kCfgTaskType) != kNeTask) {
    const bool reduces = output.h != input.h || output.w != input.w;
    const bool two_steps =
        task.get(kCfgTaskType) == kPeGainOffset || (reduces && has_source2(task));
    return product({input.elements(), task.get(kInDepth), two_steps ? 2U : 1U});
  }
  const std::uint64_t results = product({output.elements(), task.get(kOutDepth)});
  const std::uint64_t taps =
      product({task.get(kGroupUnicast) ? task.get(kGroupUnicastChannels) : input.c,
               task.get(kConvKernelHeight), task.get(kConvKernelWidth)});
  const std::uint32_t mode = task.get(kNeOperation);
  if (mode == kNeConvolution && !task.get(kNeUnityKernel)) return product({2, results, taps});
  return mode == kNeMaximum ? product({results, taps}) : results;
}

std::uint64_t resident_bytes(const Task& task, const OperandFields& fields, const Shape& shape) {
  if (shape.elements() == 0) return 0;
  return (shape.n - 1ULL) * task.get(fields.l2_group_stride) +
         (shape.c - 1ULL) * task.get(fields.l2_channel_stride) +
         (shape.h - 1ULL) * task.get(fields.l2_row_stride) + 2ULL * shape.w;
}

// A source that only passes through L2 has room there for the rows of one tile.
std::uint64_t source_l2_bytes(const Task& task, const OperandFields& fields, const Shape& shape,
                              std::uint32_t route) {
  if (route == kChained) return 0;
  if (route != kDmaOnly) return resident_bytes(task, fields, shape);
  const std::uint64_t steps = std::max(task.get(kTileHeight), 1U) - 1;
  const std::uint64_t rows = steps * task.get(kConvStrideY) + task.get(kConvKernelHeight);
  const std::uint64_t row = std::max<std::uint64_t>(
      task.get(fields.l2_row_stride), product({shape.c, task.get(fields.l2_channel_stride)}));
  return std::min<std::uint64_t>(rows, shape.h) * row;
}

std::uint64_t l2_bytes(const Task& task) {
  std::uint64_t bytes =
      source_l2_bytes(task, kSource1Fields, source1_shape(task), task.get(kL2Src1Type));
  if (has_source2(task)) {
    bytes += source_l2_bytes(task, kSource2Fields, source2_shape(task), source2_route(task));
  }
  bytes += task.get(kL2DstType) == kInL2 ? resident_bytes(task, kResultFields, result_shape(task))
                                         : kResultBufferPerLane << task.get(kConvLanesLog2);
  // Operands may share their place.
  return std::min<std::uint64_t>(bytes, kL2Size);
}

void predict(const Task& task, TaskCost& cost) {
  const unsigned cores = task.get(kCfgTaskType) == kNeTask
                             ? std::min(1U << task.get(kCfgCoresLog2), kCoreCount)
                             : kCoreCount;
  const double compute = static_cast<double>(cost.operations) / (kComputeRoof * cores / kCoreCount);
  const double weights = static_cast<double>(cost.weight_bytes) / kWeightRoof;
  const double tiles = static_cast<double>(cost.tile_bytes()) / kTileRoof;
  // The two kinds of DMA overlap with computing, but not with each other.
  const double busy = std::max(compute, weights + tiles);
  cost.predicted_us = kTaskOverheadUs + busy;
  if (busy < kTaskOverheadUs) {
    cost.bound = Bound::kOverhead;
  } else if (compute >= weights + tiles) {
    cost.bound = Bound::kCompute;
  } else {
    cost.bound = weights > tiles ? Bound::kWeights : Bound::kTiles;
  }
}

}  // namespace

std::string_view bound_name(Bound bound) {
  constexpr std::string_view kNames[] = {"overhead", "compute", "weights", "tiles"};
  return kNames[static_cast<int>(bound)];
}

Transfer tile_transfer(const Task& task, const OperandFields& fields, const Shape& shape) {
  const std::uint32_t format = task.get(fields.format);
  const std::uint64_t interleave = std::max(format >> 24 & 15, 1U);
  const std::uint64_t element = format == kFormatBytes ? 1 : 2;
  const std::uint64_t depth = task.get(fields.base == kDstBase ? kOutDepth : kInDepth);
  return {product({shape.n, depth, divide_up(shape.c, interleave), shape.h,
                   round_up(element * interleave * shape.w, kDmaAlignment)}),
          product({shape.elements(), depth, element})};
}

TaskCost task_cost(const Task& task) {
  TaskCost cost;
  cost.operations = operations(task);
  cost.l2_bytes = l2_bytes(task);
  for (const DmaAccess& access : dma_accesses(task)) {
    switch (access.channel) {
      case DmaChannel::kSource1:
        cost.source1_bytes = tile_transfer(task, kSource1Fields, source1_shape(task)).moved;
        break;
      case DmaChannel::kSource2:
        cost.source2_bytes = tile_transfer(task, kSource2Fields, source2_shape(task)).moved;
        break;
      case DmaChannel::kDestination:
        cost.result_bytes = tile_transfer(task, kResultFields, result_shape(task)).moved;
        break;
      case DmaChannel::kWeights:
        cost.weight_bytes += access.extent;
        break;
    }
  }
  predict(task, cost);
  return cost;
}

JobPrediction predict_job(Generation generation, std::span<const TaskCost> tasks) {
  JobPrediction job;
  job.call_us = generation == Generation::kH13 ? kDirectCallUs : kFirmwareCallUs;
  double bytes = 0;
  for (const TaskCost& task : tasks) {
    job.tasks_us += task.predicted_us;
    bytes += static_cast<double>(task.dram_bytes());
  }
  job.warm_up_us = std::min(bytes, kWarmUpBytes) / kWarmUpBytesPerUs;
  return job;
}

}  // namespace ane::isa
