// SPDX-License-Identifier: MIT
// Prints the speed of moving tensors to the engine's layout and back, as a share of memcpy's.
#include <fmt/core.h>

#include <cstring>
#include <vector>

#include "bench/timing.hpp"
#include "libane/runtime/tensor.hpp"

namespace ane::bench {
namespace {

using format::ElementType;

// About the size of a 3 x 640 x 640 image.
constexpr std::uint32_t kElements = 1'200'000, kChannels = 3;
constexpr unsigned kRounds = 200, kRowAlignment = 64;

format::Port port_of_width(std::uint32_t width) {
  const std::uint32_t height = kElements / kChannels / width;
  const std::uint64_t row = (2ULL * width + kRowAlignment - 1) / kRowAlignment * kRowAlignment;
  format::Port port;
  port.shape = {1, kChannels, height, width};
  port.strides = {row * height * kChannels, row * height, row, 2};
  port.buffer_size = port.strides.n;
  return port;
}

void measure(std::uint32_t width, ElementType type) {
  const format::Port port = port_of_width(width);
  const std::size_t dense_size = port.shape.elements() * format::element_size(type);
  const std::size_t larger = std::max<std::size_t>(dense_size, port.buffer_size);
  // 0x3c3c and 0x3c3c3c3c are both ordinary numbers.
  std::vector<std::uint8_t> dense(larger, 0x3c), memory(larger + kRowAlignment, 0x3c);
  void* strided = memory.data();
  std::size_t space = memory.size();
  std::align(kRowAlignment, larger, strided, space);

  const auto report = [&](const char* direction, const std::function<void()>& step, void* to,
                          const void* from) {
    const double ratio = time_ratio(
        step, [&] { std::memcpy(to, from, larger); }, kRounds);
    fmt::print("{}_{}_{} {}\n", direction, format::element_type_name(type), width, 1 / ratio);
  };
  report(
      "pack", [&] { runtime::pack(port, type, dense.data(), strided); }, strided, dense.data());
  report(
      "unpack", [&] { runtime::unpack(port, type, strided, dense.data()); }, dense.data(), strided);
}

}  // namespace
}  // namespace ane::bench

int main() try {
  using ane::format::ElementType;
  for (const ElementType type : {ElementType::kFloat16, ElementType::kFloat32}) {
    for (const std::uint32_t width : {64, 65, 77, 112, 224, 1000}) ane::bench::measure(width, type);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "layout_bench: %s\n", error.what());
  return 1;
}
