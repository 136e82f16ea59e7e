// SPDX-License-Identifier: MIT
#include "libane/runtime/tensor.hpp"

#include <fmt/core.h>

#include <array>
#include <cstring>
#include <utility>

#include "libane/isa/error.hpp"
#include "libane/runtime/half_rows.hpp"
#include "libane/runtime/text.hpp"

namespace ane::runtime {
namespace {

using format::ElementType;

// Calls `visit(strided offset, dense index, count)` for each run of adjacent elements. Axes with
// no padding between them make one run.
template <typename Visitor>
void for_each_run(const format::Port& port, Visitor visit) {
  std::array<std::uint64_t, 4> extent = {port.shape.n, port.shape.c, port.shape.h, port.shape.w};
  const std::array stride = {port.strides.n, port.strides.c, port.strides.h, port.strides.w};
  const unsigned element = format::element_size(port.element_type);
  std::uint64_t run = 1;
  for (unsigned axis = 4; axis-- > 0 && (extent[axis] == 1 || stride[axis] == run * element);) {
    run *= std::exchange(extent[axis], 1);
  }
  std::uint64_t index = 0;
  for (std::uint64_t n = 0; n < extent[0]; ++n) {
    for (std::uint64_t c = 0; c < extent[1]; ++c) {
      for (std::uint64_t h = 0; h < extent[2]; ++h) {
        const std::uint64_t row = n * stride[0] + c * stride[1] + h * stride[2];
        for (std::uint64_t w = 0; w < extent[3]; ++w, index += run) {
          visit(row + w * stride[3], index, run);
        }
      }
    }
  }
}

}  // namespace

std::uint64_t tensor_span(const format::Port& port) {
  const unsigned element = format::element_size(port.element_type);
  if (element == 0) return port.buffer_size;
  return (port.shape.n - 1) * port.strides.n + (port.shape.c - 1) * port.strides.c +
         (port.shape.h - 1) * port.strides.h + (port.shape.w - 1) * port.strides.w + element;
}

std::string shape_text(const isa::Shape& shape) {
  return fmt::format("({}, {}, {}, {})", shape.n, shape.c, shape.h, shape.w);
}

void check_dense(const format::Port& port, ElementType type, std::size_t size) {
  const std::string_view port_type = format::element_type_name(port.element_type);
  if (format::element_size(port.element_type) == 0) {
    throw Error(ErrorCode::kUnsupported,
                fmt::format("port {} holds {}, which has no dense form; use its buffer directly",
                            quote(port.name), port_type));
  }
  const bool narrows = type == ElementType::kFloat32 && port.element_type == ElementType::kFloat16;
  if (type != port.element_type && !narrows) {
    throw Error(ErrorCode::kInvalidArgument,
                fmt::format("port {} holds {}, which does not convert to or from {}",
                            quote(port.name), port_type, format::element_type_name(type)));
  }
  const std::uint64_t expected = port.shape.elements() * format::element_size(type);
  if (size != expected) {
    throw Error(
        ErrorCode::kInvalidArgument,
        fmt::format("port {} has shape {}, which is {} bytes of {}, not {}", quote(port.name),
                    shape_text(port.shape), expected, format::element_type_name(type), size));
  }
}

void pack(const format::Port& port, ElementType type, const void* dense, void* strided) {
  const auto* from = static_cast<const std::uint8_t*>(dense);
  auto* to = static_cast<std::uint8_t*>(strided);
  const unsigned element = format::element_size(type);
  if (type == port.element_type) {
    for_each_run(port, [=](std::uint64_t offset, std::uint64_t index, std::uint64_t count) {
      std::memcpy(to + offset, from + index * element, count * element);
    });
  } else {
    for_each_run(port, [=](std::uint64_t offset, std::uint64_t index, std::uint64_t count) {
      narrow_row(from + index * element, to + offset, count);
    });
  }
}

void unpack(const format::Port& port, ElementType type, const void* strided, void* dense) {
  const auto* from = static_cast<const std::uint8_t*>(strided);
  auto* to = static_cast<std::uint8_t*>(dense);
  const unsigned element = format::element_size(type);
  if (type == port.element_type) {
    for_each_run(port, [=](std::uint64_t offset, std::uint64_t index, std::uint64_t count) {
      std::memcpy(to + index * element, from + offset, count * element);
    });
  } else {
    for_each_run(port, [=](std::uint64_t offset, std::uint64_t index, std::uint64_t count) {
      widen_row(from + offset, to + index * element, count);
    });
  }
}

}  // namespace ane::runtime
